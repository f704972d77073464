"""The account that a verb gives of a table's columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnUse:
    """Which of a table's columns were read, and which were not.

    Attributes
    ----------
    used : dict of str to list of str
        The columns of each role, such as ``{"state": ["x", "y"], "action": ["move"]}``.
    unused : list of str
        The columns that played no part.
    """

    used: dict[str, list[str]]
    unused: list[str]

    @classmethod
    def of(cls, columns: Iterable[str], roles: Mapping[str, str | Iterable[str] | None]) -> "ColumnUse":
        """From all of a table's columns, and those of each role. A role may have none."""
        used = {role: [names] if isinstance(names, str) else list(names) for role, names in roles.items() if names}
        taken = {name for names in used.values() for name in names}
        return cls(used, [name for name in columns if name not in taken])

    def account(self) -> dict[str, str]:
        """As text, under the names that results and the JSON of commands have for it."""
        used = [role if names == [role] else f"{role} = {', '.join(names)}" for role, names in self.used.items()]
        return {"columns": "; ".join(used), "unused_columns": ", ".join(self.unused)}


def column_account(problem: object) -> dict[str, str]:
    """The account of a model's table, or nothing for any other problem."""
    use = getattr(problem, "columns", None)
    return use.account() if isinstance(use, ColumnUse) else {}
