"""States, actions and shocks as a model's own functions see them."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

from tolman.core.labels import Variables, record_class

_SCALAR = str, numbers.Number
_OPERATIONS = "eq ne lt le gt ge add radd sub rsub mul rmul truediv rtruediv pow"


def record_reader(variables: Variables) -> Callable[[int], Any]:
    """From a number to the named tuple."""
    if len(variables.names) != 1:
        return variables.named
    record = _sole_record(variables.names[0])
    return lambda number: record._make(variables.named(number))


@functools.cache
def _sole_record(name: str) -> Any:
    """Elsewhere a sole variable is its own value. Here `a == "sell"` would always be false, and `if a` always true."""

    def refuse(self: Any) -> NoReturn:
        raise TypeError(f"a named tuple is used as its one variable. Write .{name} after it")

    def refusing_scalars(method: str) -> Callable[[Any, object], Any]:
        usual = getattr(tuple, method, lambda self, other: NotImplemented)
        return lambda self, other: refuse(self) if isinstance(other, _SCALAR) else usual(self, other)

    plain = record_class((name,))
    methods: dict[str, Any] = {method: refusing_scalars(method) for method in map("__{}__".format, _OPERATIONS.split())}
    methods |= {"__bool__": refuse, "__neg__": refuse, "__hash__": tuple.__hash__}
    return type(plain.__name__, (plain,), {"__slots__": (), **methods})
