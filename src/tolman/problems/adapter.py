"""Steps a Gymnasium environment in Python, numbering its observations and checking what it returns."""

import math
from array import array
from typing import Any, NamedTuple

import numpy as np

from tolman.core.errors import ProblemError
from tolman.core.labels import Numbered
from tolman.core.saved import Saved
from tolman.core.spaces import Spaces

_RESET = -1  # in a history of actions

RESEED_AFTER = 1000
"""Seeding is slow, so an episode is seeded only when this many steps have passed since the last one that was."""


class Replayed(NamedTuple):
    arrived: bool  # whether all the actions led to the saved state
    steps: int
    state: Any
    episode_return: float  # of the last episode, so far


class GymnasiumAdapter:
    """The Python side of a `GymnasiumWorld`. Replaying the actions since the last seeding restores its state."""

    def __init__(self, env: Any, spaces: Spaces, timers: tuple[Any, ...] = ()) -> None:
        self.env, self.spaces, self.s = env, spaces, -1
        self._timers = timers
        self.lifts_time_limit = False  # whether the loop has a limit that replaces the environment's own
        self.seed: int | None = None
        self.history = array("b" if spaces.actions.n_indices < 128 else "i")
        self.controls = array("d")  # the actions themselves, if they are vectors
        self._states = None if spaces.states.finite else spaces.states
        self._actions = None if spaces.actions.finite else spaces.actions
        self._rows_hold_masks = False
        self._masked = spaces.legal.restricted
        self._get_mask = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        self._decode_action = None if spaces.actions == Numbered(spaces.actions.n_indices) else spaces.actions.label
        self._n_integer_states = spaces.states.n_indices if spaces.states == Numbered(spaces.states.n_indices) else 0
        self._number_of: dict[Any, int] = {}

    def reset(self, seed: int) -> int:
        if self.seed is None or len(self.history) >= RESEED_AFTER:
            self.seed = seed
            del self.history[:], self.controls[:]
            result = self.env.reset(seed=seed)
        else:
            self.history.append(_RESET)
            result = self.env.reset()
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise ProblemError(f"The environment's reset must return (observation, info), not {result!r:.200}.")
        if self.lifts_time_limit:
            for timer in self._timers:
                timer._elapsed_steps = -(2**62)  # until the next reset, so the user's environment is not changed
        self.s = self._number(result[0])
        if self._masked:
            self._record_mask(result[1], truncated=False)
        return self.s

    def step(self, a: int) -> tuple[int, float, bool, bool]:
        self.history.append(a)
        if self._actions is not None:
            self.controls.frombytes(self._actions.rows[a].tobytes())
        result = self.env.step(a if self._decode_action is None else self._decode_action(a))
        try:
            observation, reward, terminated, truncated, info = result
            if isinstance(reward, np.ndarray):  # arithmetic on a Box of one coordinate gives one
                reward = reward.item()
            if not math.isfinite(reward):
                raise ValueError(f"the reward is {reward}")
        except (TypeError, ValueError) as error:
            state, action = self.spaces.states.label(self.s), self.spaces.actions.label(a)
            raise ProblemError(
                f"In state {state!r}, action {action!r}, the environment's step "
                f"did not return (observation, a finite reward, terminated, truncated, info): {error}."
            ) from None
        is_own_number = type(observation) is int and 0 <= observation < self._n_integer_states
        self.s = s = observation if is_own_number else self._number(observation, terminated)
        wants_mask = self._masked and not terminated
        if wants_mask and (self._get_mask or self._rows_hold_masks or (info and "action_mask" in info)):
            self._record_mask(info, truncated)
        return s, reward, terminated, truncated

    def _number(self, observation: Any, terminated: bool = False) -> int:
        if self._states is not None:
            s = self._states.find(observation)
            if s >= 0:
                return s
            return self.s if terminated else self._states.index(observation, "observation")  # which raises the error
        try:
            return self._number_of[observation]
        except KeyError:
            hashable = True
        except TypeError:  # an array or a dict
            hashable = False
        s = self.spaces.states.find(observation)
        if s < 0 and terminated:  # a terminal observation is often outside the space, and is never used
            return self.s
        if s < 0:
            raise ProblemError(f"The observation {observation!r} is outside its space, {self.env.observation_space}.")
        if hashable:
            self._number_of[observation] = s
        return s

    def _record_mask(self, info: dict[str, Any], truncated: bool) -> None:
        mask = self._get_mask() if self._get_mask else info.get("action_mask")
        if mask is not None and (not truncated or np.any(mask)):
            self.spaces.restrict(self.s, mask)
            self._rows_hold_masks = self._states is not None
        elif self._rows_hold_masks:  # this row of the buffer still has an earlier state's mask
            self.spaces.legal.table[self.s] = True

    def to_saved(self) -> Saved:
        taken = {"history": np.array(self.history), "controls": np.array(self.controls)}
        return {"seed": self.seed, **taken, "s": self.s, "rows": self._states and self._states.rows.copy()}

    def replay(self, saved: Saved) -> Replayed:
        """Take the saved actions again from the saved seed, for as long as they can be taken."""
        self.seed = None
        self.reset(saved["seed"])
        controls = iter(saved["controls"].reshape(-1, len(self._actions.low) if self._actions else 1))
        ended, episode_return = False, 0.0
        for a in saved["history"].tolist():
            if a == _RESET:
                self.reset(0)
                ended, episode_return = False, 0.0
                continue
            if self._actions is not None:
                self._actions.rows[a] = next(controls)
            if ended or not self.spaces.legal.allows(self.s, a):
                break
            _, reward, terminated, truncated = self.step(a)
            ended, episode_return = terminated or truncated, episode_return + float(reward)
        if self._states is None:
            state, saved_state = self.s, saved["s"]
        else:
            state, saved_state = self._states.rows[self.s].tolist(), saved["rows"][saved["s"]].tolist()
            self._states.rows[:], self._states.latest, self.s = saved["rows"], saved["s"], saved["s"]
        arrived = len(self.history) == len(saved["history"]) and state == saved_state
        return Replayed(arrived, len(self.history), state, episode_return)
