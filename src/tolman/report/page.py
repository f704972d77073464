"""A self-contained page: the answer first, then pictures and tables, then what reproduces it."""

import base64
import io
import platform
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING, Any

import tolman
from tolman.core.files import PathLike, replacing
from tolman.report.wording import figures, without_roundoff

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

MOST_ROWS = 500
_VERSIONS = ("numpy", "scipy", "numba", "gymnasium")


class Page:
    """Everything given to it is escaped, except the markup of `widget`."""

    def __init__(self, title: str, answer: str, facts: Mapping[str, str], settings: Mapping[str, Any]) -> None:
        self.title, self.answer, self.facts, self.settings = title, answer, facts, settings
        self.blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def bullets(self, lines: list[str]) -> None:
        self.blocks.append({"kind": "bullets", "lines": lines})

    def picture(self, figure: "Figure", caption: str) -> None:
        width = round(100 * figure.get_figwidth())
        self.blocks.append({"kind": "picture", "figure": figure, "width": width, "text": caption})

    @property
    def pictures(self) -> list[dict[str, Any]]:
        return [block for block in self.blocks if block["kind"] == "picture"]

    def table(self, table: "pl.DataFrame", caption: str = "", total: int | None = None) -> None:
        """`total` is the number of rows, if `table` holds only the first of them."""
        total, shown = total or table.height, table.head(MOST_ROWS)
        if total > shown.height:
            caption += f" The first {shown.height:,} of {total:,} rows are shown."
        rows = list(zip(*map(_cells, shown), strict=True))
        self.blocks.append({"kind": "table", "columns": table.columns, "rows": rows, "text": caption})

    def widget(self, markup: str, data: Any, caption: str) -> None:
        """The package's own HTML, whose script finds `data` as JSON in the element before it."""
        self.blocks.append({"kind": "widget", "markup": markup, "data": data, "text": caption})

    def save(self, path: PathLike, command: str | None = None) -> None:
        versions = [f"tolman {tolman.__version__}", f"Python {platform.python_version()}"]
        versions += [f"{name} {metadata.version(name)}" for name in _VERSIONS]
        html = rendered("page.html", page=self, command=command, versions=", ".join(versions))
        with replacing(path) as file:
            file.write(html.encode(errors="backslashreplace"))


def rendered(template: str, **values: Any) -> str:
    import jinja2

    templates = jinja2.Environment(loader=jinja2.PackageLoader("tolman.report", "."), autoescape=True)
    return templates.get_template(template).render(png=_png, **values)


def _png(figure: "Figure") -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()


def _cells(column: "pl.Series") -> list[object]:
    cells = map(figures, without_roundoff(column.to_numpy())) if column.dtype.is_float() else column.to_list()
    return ["" if is_empty else cell for cell, is_empty in zip(cells, column.is_null(), strict=True)]
