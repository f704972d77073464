"""Methods of policies and results whose work belongs to a higher layer, which is imported only when they are called."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def imported(address: str) -> Any:
    """What `module:name` names."""
    module, _, name = address.partition(":")
    return getattr(importlib.import_module(module), name)


class Displayed:
    """A result that has a report. `print` shows its summary, and Jupyter also its main picture."""

    def plot(self) -> "Figure":
        """The main picture of the report.

        Returns
        -------
        matplotlib.figure.Figure
            To show, change or `savefig`. Pyplot does not hold it.

        Examples
        --------
        >>> tolman.solve("four-by-three").plot().savefig("grid.png")
        """
        figure: Figure = imported("tolman.report.writing:main_figure")(self)
        return figure

    def plots(self) -> "list[Figure]":
        """Every picture of the report, in order."""
        figures: list[Figure] = imported("tolman.report.writing:figures_of")(self)
        return figures

    def __str__(self) -> str:
        text: str = imported("tolman.report.writing:summary_text")(self)
        return text

    def _repr_html_(self) -> str | None:
        html: str | None = imported("tolman.report.writing:notebook_html")(self)
        return html
