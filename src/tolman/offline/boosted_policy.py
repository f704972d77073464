"""The greedy policy of action values that boosted trees have fitted."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tolman.core.advice import is_allowed
from tolman.core.arrays import Array, Floats, Ints
from tolman.core.labels import Labels, labels_from_saved
from tolman.core.policy import Policy
from tolman.core.saved import Saved
from tolman.data.state_columns import StateColumn, encode_state
from tolman.jit.threads import in_parallel
from tolman.offline.boosting import BoostedModel, InputScaling, averaged
from tolman.offline.fitted_values import AdvantageFit


class BoostedPolicy(Policy):
    """It takes the best action among those whose `support` is over a half. `sign` is -1 if the values are costs."""

    kind = "boosted-policy"
    memoryless, timed = True, False

    def __init__(
        self,
        columns: Sequence[StateColumn],
        actions: Labels,
        scaling: InputScaling,
        fit: AdvantageFit,
        support: list[list[BoostedModel]],
        sign: float,
    ) -> None:
        self.columns, self.actions, self.scaling = list(columns), actions, scaling
        self.fit, self.support, self.sign, self.used = fit, support, sign, list(range(len(columns)))

    def __call__(self, observation: Any, t: int | None = None, mask: ArrayLike | None = None) -> Any:
        ranked = np.argsort(-self._preferences(self._encoded(observation))[0], kind="stable").tolist()
        return next((self.actions.label(a) for a in ranked if is_allowed(self.actions, a, mask)), None)

    def choose(self, x: Floats) -> Ints:
        """The number of each encoded state's action."""
        a: Ints = self._preferences(x).argmax(axis=1)
        return a

    def q(self, observation: Any) -> Floats:
        """The fitted value of each action."""
        return self.sign * self.values(self._encoded(observation))[0]  # type: ignore[no-any-return]

    def values(self, x: Floats) -> Floats:
        """Q for each encoded state and each action, as rewards."""
        mean, *advantages = _predicted([self.fit.mean, *self.fit.advantages], self.scaling.scaled(x.T, len(x))).T
        return np.column_stack([mean + advantage for advantage in advantages])

    @property
    def important_columns(self) -> list[str]:
        """Those that explain a twentieth or more of what the trees find in the advantages, with the most first."""
        models = [model for own in self.fit.advantages for model in own if model.trees is not None]
        explained = sum((model.scale**2 * model.trees.feature_importance("gain") for model in models), np.zeros(1))
        return [self.columns[j].name for j in np.argsort(-explained) if explained[j] > explained.sum() / 20]

    def _encoded(self, observation: Any) -> Floats:
        return encode_state(self.columns, observation, self.used)[None]

    def _preferences(self, x: Floats) -> Floats:
        x = self.scaling.scaled(x.T, len(x))
        advantages = _predicted(self.fit.advantages, x)
        penalty = 2 * np.ptp(advantages, axis=1, keepdims=True) + 1
        preferences: Floats = advantages - penalty * (_predicted(self.support, x) <= 0.5)
        return preferences

    def to_saved(self) -> Saved:
        groups = {"mean": [self.fit.mean], "advantages": self.fit.advantages, "support": self.support}
        models = {name: [[each.to_saved() for each in own] for own in group] for name, group in groups.items()}
        labels = {"columns": [column.to_saved() for column in self.columns], "actions": self.actions.to_saved()}
        return labels | models | {"scaling": self.scaling, "sign": self.sign}

    @classmethod
    def from_saved(cls, content: Saved) -> Self:
        (mean,), advantages, support = (
            [list(map(BoostedModel.from_saved, own)) for own in content[name]]
            for name in ("mean", "advantages", "support")
        )
        columns, actions = list(map(StateColumn.from_saved, content["columns"])), labels_from_saved(content["actions"])
        scaling = InputScaling(*content["scaling"])
        return cls(columns, actions, scaling, AdvantageFit(mean, advantages), support, content["sign"])

    def __repr__(self) -> str:
        return f"BoostedPolicy({len(self.columns):,} columns, {self.actions.size:,} actions)"


def _predicted(groups: list[list[BoostedModel]], rows: Array) -> Floats:
    if len(rows) == 1:
        return np.column_stack([averaged(models, rows) for models in groups])
    return np.column_stack(in_parallel(lambda models: averaged(models, rows), groups))
