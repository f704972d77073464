"""Linear feedback about a reference, as LQR and trajectory optimisation return it."""

import functools
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from tolman.core.aliases import pl
from tolman.core.arrays import Floats
from tolman.core.episode_memory import EpisodeMemory
from tolman.core.errors import SettingError, whole
from tolman.core.policy import Policy
from tolman.core.saved import Saved
from tolman.jit.compiled import part
from tolman.models.stepping import StateLayout, vector


@part
class Feedback(NamedTuple):
    """u = controls[t] − gains[t] (x − states[t]), clipped to the bounds, which may have a first axis for time."""

    states: Floats
    controls: Floats
    gains: Floats
    low: Floats
    high: Floats

    def control(self, x: Floats, t: int, u: Floats) -> None:
        low, high, first = self.low.flat, self.high.flat, t * len(u) * (self.low.ndim - 1)
        for a in range(len(u)):
            wanted = self.controls[t, a]
            for i in range(len(x)):
                wanted -= self.gains[t, a, i] * (x[i] - self.states[t, i])
            u[a] = min(max(wanted, low[first + a]), high[first + a])

    def apply(self, x: Floats, t: int) -> Floats:
        """`control`, for Python callers."""
        return self.clipped(self.controls[t] - self.gains[t] @ (x - self.states[t]), t)

    def clipped(self, u: Floats, t: int) -> Floats:
        return np.clip(u, self.low, self.high) if self.low.ndim == 1 else np.clip(u, self.low[t], self.high[t])


class LagBuffer:
    """The full state of a model with lags, kept from one step of an episode to the next."""

    def __init__(self, layout: StateLayout) -> None:
        self.layout = layout
        self.last: tuple[Floats, Floats] | None = None  # the full state and the control

    def full_state(self, observation: Any, t: int | None, reference: Floats, resting: Floats) -> Floats:
        """The observation with its lags, and with any quaternion signed like that of `reference`.

        Before an episode starts, the state is taken to have been constant and the control to have been `resting`.
        """
        x = self.layout.signed(vector("The observation", observation, self.layout.n), reference)
        return self.layout.steady(x, resting) if t == 0 or self.last is None else self.layout.after(*self.last, x)


class FeedbackPolicy(Policy):
    """A `Feedback` law: one for all time if `stationary`, and else one for each step.

    With `rate_bounds`, the control's change since the last step is clipped too. The layout then has lags.
    """

    kind = "feedback-policy"

    def __init__(
        self, law: Feedback, layout: StateLayout, *, stationary: bool, rate_bounds: tuple[Floats, Floats] | None = None
    ) -> None:
        self.law, self.layout, self.stationary, self.rate_bounds = law, layout, stationary, rate_bounds
        self._lags = EpisodeMemory(functools.partial(LagBuffer, layout))

    def reset(self, seed: int | None = None) -> None:
        self._lags.get(starting=True).last = None

    def __call__(self, observation: Any, t: int | None = None, mask: Any = None) -> Floats:
        law, last = self.law, len(self.law.controls) - 1
        if t is None and not self.stationary:
            raise SettingError(f"This policy depends on time: pass t, from 0 to {last}.")
        step = 0 if self.stationary else whole("t", t, 0, last)
        lags = self._lags.get(starting=t == 0)
        full = lags.full_state(observation, t, law.states[step], law.states[step, -self.layout.m :])
        u = law.apply(full, step)
        if self.rate_bounds is not None:
            u = law.clipped(within_rate(u, full[self.layout.last_control], self.rate_bounds), step)
        lags.last = full, u.copy()
        return u

    @property
    def inputs(self) -> list[str]:
        """A name for each entry of the state, and then for each earlier state and control that the law reads."""
        n, m, lags = self.layout.n, self.layout.m, range(1, self.layout.lags + 1)
        earlier = [
            f"{letter}{i}_lag{lag}" for letter, size in (("x", n), ("u", m)) for lag in lags for i in range(size)
        ]
        return [f"x{i}" for i in range(n)] + earlier

    def to_frame(self, most: int | None = None) -> "pl.DataFrame":
        """A row for each step: the reference x and u, and the gain K from each of the `inputs` to each control."""
        from tolman.core.export import frame

        steps, m, n = self.law.gains.shape
        columns = {name: self.law.states[:steps, i] for i, name in enumerate(self.inputs)}
        columns |= {f"u{a}": self.law.controls[:, a] for a in range(m)}
        columns |= {f"K{a}_{i}": self.law.gains[:, a, i] for a, i in np.ndindex(m, n)}
        return frame({"t": np.arange(steps), **columns})[:most]

    def to_saved(self) -> Saved:
        timing = {"stationary": self.stationary, "rate_bounds": self.rate_bounds}
        return {"law": self.law._asdict(), "layout": asdict(self.layout), **timing}

    @classmethod
    def from_saved(cls, content: Saved) -> Self:
        law, layout = Feedback(**content["law"]), StateLayout(**content["layout"])
        if law.gains.shape != (len(law.controls), layout.m, layout.size):
            raise ValueError("its gains do not match its states and controls")
        return cls(law, layout, stationary=content["stationary"], rate_bounds=content.get("rate_bounds"))

    def __repr__(self) -> str:
        steps = "" if self.stationary else f"{len(self.law.controls):,} steps, "
        return f"FeedbackPolicy({steps}{self.layout.n} states, {self.layout.m} controls)"


def within_rate(u: Floats, last: Floats, rate_bounds: tuple[Floats, Floats]) -> Floats:
    return np.clip(u, last + rate_bounds[0], last + rate_bounds[1])
