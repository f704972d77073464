"""The base of every result."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from tolman.core.columns import column_account
from tolman.core.deferred import Displayed


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Record(Displayed):
    """A frozen result that shows its scalar attributes. Subclasses take the same `dataclass` options."""

    derived: ClassVar[tuple[str, ...]] = ()
    """Properties that count among the scalars."""

    def scalars(self) -> dict[str, Any]:
        """The attributes that are a number, text or None: what `--json` prints."""
        names = [*self.derived, *(field.name for field in dataclasses.fields(self) if field.name[0] != "_")]
        values = {name: getattr(self, name) for name in names}
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
        return {name: value for name, value in plain.items() if isinstance(value, int | float | str | None)}

    def __repr__(self) -> str:
        shown = (
            f"{name}={value:.7g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.scalars().items()
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class ProblemResult(Record):
    """A result that has a `problem`. If that was read from a table, the result says how."""

    @property
    def columns(self) -> str:
        """The table's columns that were used, by role."""
        return self._account().get("columns", "")

    @property
    def unused_columns(self) -> str:
        """The table's columns that played no part."""
        return self._account().get("unused_columns", "")

    def scalars(self) -> dict[str, Any]:
        return super().scalars() | self._account()

    def _account(self) -> dict[str, str]:
        return column_account(self.problem)  # type: ignore[attr-defined]
