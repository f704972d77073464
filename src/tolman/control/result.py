"""What the results of `lqr`, `optimize_trajectory` and `steer` share."""

from dataclasses import dataclass, field, replace
from typing import Self

from tolman.core.records import Record
from tolman.models.dynamics import Dynamics


@dataclass(frozen=True, repr=False, eq=False)
class ControlResult(Record):
    """It keeps a learned model that it came from, which names its variables and sets the length of its steps."""

    _model: Dynamics | None = field(default=None, kw_only=True)

    @property
    def model(self) -> Dynamics | None:
        return self._model

    def made_with(self, dynamics: object) -> Self:
        return replace(self, _model=dynamics) if isinstance(dynamics, Dynamics) else self
