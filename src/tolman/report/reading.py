"""Says how a table was read, in the same words for every verb."""

import textwrap

_LONGEST = 300


def reading_facts(result: object) -> dict[str, str]:
    """From those attributes of `Trajectories.account` that a result has. They are empty if it read no table."""
    return account_facts(*(getattr(result, name, None) or "" for name in ("columns", "unused_columns", "reading")))


def account_facts(columns: str = "", unused_columns: str = "", reading: str = "") -> dict[str, str]:
    used, unused = (textwrap.shorten(text, _LONGEST, placeholder=" …") for text in (columns, unused_columns))
    return {name: text for name, text in {"Columns": used, "Not used": unused, "Read as": reading}.items() if text}
