"""A Gymnasium vector environment. Its first copy is the world of the loop, and the others move whenever that does."""

from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Numbered
from tolman.core.spaces import Spaces
from tolman.core.vectors import ArrayCoding
from tolman.jit.compiled import part


@part
class Copies(NamedTuple):
    """What compiled code reads of each copy, and the actions that it writes. States are numbers, as in the loop."""

    s: Ints  # the state in which it acts next
    actions: Floats  # a finite action's number, or a vector
    acts: Bools  # False if its next step only resets it
    starts: Bools  # whether `s` is the first state of an episode
    moved: Bools  # whether its last step was a real one: from `before`, for the reward `r`, to `after`
    before: Ints
    r: Floats
    after: Ints
    terminated: Bools
    rows: Floats  # where states are vectors: one for each entry of `s`, then of `before`, then of `after`
    legal: Bools  # the actions that are legal in each state


class VectorEnvironment:
    """Steps all the copies at once. Its `reset` and `step` show the first copy as an ordinary environment."""

    def __init__(self, env: Any, spaces: Spaces) -> None:
        self.env, self.spaces, self.n = env, spaces, env.num_envs
        self.observation_space = env.single_observation_space
        mode = env.metadata.get("autoreset_mode", "NextStep")
        self._autoreset = getattr(mode, "value", mode)
        states, actions, n = spaces.states, spaces.actions, self.n
        s, before, after = np.arange(3 * n).reshape(3, n)
        acts, starts, moved, terminated = np.zeros((4, n), np.bool_)
        chosen = np.zeros((n, 1)) if actions.finite else np.tile(actions.rows[0], (n, 1))
        rows = np.zeros((3 * n, states.rows.shape[1]))
        legal = spaces.legal.table if states.finite else np.ones((3 * n, actions.n_indices), np.bool_)
        self.copies = Copies(s, chosen, acts, starts, moved, before, np.zeros(n), after, terminated, rows, legal)
        self.ended = np.zeros(n, np.bool_)  # with the last step
        self.returns: list[float] = []  # of the episodes that all copies have finished, until they are taken away
        self.total_reward = 0.0
        self._so_far = np.zeros(n)
        self._first: Any = None  # the first copy's observation
        call = getattr(env.unwrapped, "call", None) if spaces.legal.restricted else None
        self._call_for_masks = call if call and all(call("has_wrapper_attr", "action_masks")) else None

    def has_wrapper_attr(self, name: str) -> bool:
        return False

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """A copy cannot be reset alone. So unless the first has just ended, all start afresh, and only then by seed."""
        if self.n == 1 or not self.ended[0]:
            self.reset_all(seed)
        elif not self.copies.acts[0]:
            self.advance()
        self.ended[0] = False
        return self._first, self._first_info()

    def reset_all(self, seed: int | None) -> None:
        copies = self.copies
        copies.acts[:] = copies.starts[:] = True
        copies.moved[:] = self.ended[:] = self._so_far[:] = 0
        self._arrive(*self.env.reset(seed=seed))

    def show(self, copy: int) -> int:
        """Put that copy's state and mask where an agent in `spaces` reads them, and return the state's number."""
        s = int(self.copies.s[copy])
        if self.spaces.states.finite:
            return s
        self.spaces.states.rows[0], self.spaces.legal.table[0] = self.copies.rows[s], self.copies.legal[s]
        return 0

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        copies, actions = self.copies, self.spaces.actions
        copies.actions[0] = actions.index(action, "action") if actions.finite else actions.vector(action, "action")
        observation, terminated = self.advance(), bool(copies.terminated[0])
        return observation, copies.r[0], terminated, bool(self.ended[0]), {} if self.ended[0] else self._first_info()

    def advance(self) -> Any:
        """Take every copy's action. Returns the observation that the first copy's led to."""
        copies, n, finite = self.copies, self.n, self.spaces.states.finite
        observations, rewards, terminated, truncated, info = self.env.step(self._batch_of_actions())
        if not np.isfinite(rewards).all():
            raise ProblemError(f"The environment's rewards must be finite, and they are {rewards}.")
        copies.moved[:], copies.r[:], copies.terminated[:] = copies.acts, rewards, terminated
        self.ended[:] = copies.moved & np.logical_or(terminated, truncated)
        if finite:
            copies.before[:] = copies.s
        else:
            copies.rows[n : 2 * n], copies.legal[n : 2 * n] = copies.rows[:n], copies.legal[:n]
        self._arrive(observations, info)
        if finite:
            copies.after[:] = copies.s
        else:
            copies.rows[2 * n :] = copies.rows[:n]
        self._add_rewards()
        return self._restart_ended(info)

    def _add_rewards(self) -> None:
        rewards = self.copies.r * self.copies.moved
        self._so_far += rewards
        self.total_reward += float(rewards.sum())
        self.returns += self._so_far[self.ended].tolist()
        self._so_far[self.ended] = 0

    def _restart_ended(self, info: dict[str, Any]) -> Any:
        """In each of Gymnasium's three modes. Returns the first copy's observation before any restart."""
        copies, observation = self.copies, self._first
        if self._autoreset == "NextStep":
            copies.starts[:], copies.acts[:] = ~copies.moved, ~self.ended
            return observation
        copies.starts[:] = self.ended
        if self._autoreset == "SameStep":
            for i in np.flatnonzero(self.ended & ~copies.terminated):
                copies.after[i] = self._number(info["final_obs"][i], 2 * self.n + i)
            return info["final_obs"][0] if self.ended[0] else observation
        if self.ended.any():
            self._arrive(*self.env.reset(options={"reset_mask": self.ended.copy()}))
        return observation

    def _arrive(self, observations: Any, info: dict[str, Any]) -> None:
        """Take these as the states in which the copies act next."""
        from gymnasium.vector.utils import iterate

        copies, states = self.copies, self.spaces.states
        if not states.finite and isinstance(states.coding, ArrayCoding) and np.isfinite(observations).all():
            copies.rows[: self.n], self._first = np.reshape(observations, (self.n, -1)), np.array(observations[0])
        else:
            each = list(iterate(self.env.observation_space, observations))
            for i, observation in enumerate(each):
                try:
                    copies.s[i] = self._number(observation, i)
                except ProblemError:
                    if not (self.ended[i] and copies.terminated[i]):  # a terminal observation is never used
                        raise
            self._first = each[0]
        if self._call_for_masks:
            info = {"action_mask": self._call_for_masks("action_masks")}
        if self.spaces.legal.restricted and "action_mask" in info:
            for i in np.flatnonzero(info.get("_action_mask", np.ones(self.n))).tolist():
                if not self.ended[i] or np.any(info["action_mask"][i]):
                    self._restrict(i, info["action_mask"][i])

    def _restrict(self, copy: int, mask: Any) -> None:
        s, n_actions = self.copies.s[copy], self.copies.legal.shape[1]
        if np.shape(mask) != (n_actions,) or not np.any(mask):
            raise ProblemError(
                f"A mask must allow some of the {n_actions} actions, and copy {copy}'s is {mask!r:.200}."
            )
        self.copies.legal[s] = mask
        if self.spaces.states.finite:
            self.spaces.offered[s] |= self.copies.legal[s]

    def _number(self, observation: Any, row: int) -> int:
        """A vector is written to that row."""
        states = self.spaces.states
        if states.finite:
            return states.index(observation, "observation")
        self.copies.rows[row] = states.vector(observation)
        return row

    def _first_info(self) -> dict[str, Any]:
        mask = self.copies.legal[self.copies.s[0]]
        return {"action_mask": mask.copy()} if self.spaces.legal.restricted else {}

    def _batch_of_actions(self) -> Any:
        """A copy that no agent drives repeats its last action, or if that is illegal, takes the first legal one."""
        from gymnasium.vector.utils import concatenate, create_empty_array

        copies, actions, space = self.copies, self.spaces.actions, self.env.single_action_space
        if actions.finite:
            numbers, legal = copies.actions[:, 0].astype(int), copies.legal[copies.s]
            numbers = np.where(legal[np.arange(self.n), numbers], numbers, legal.argmax(axis=1))
            if actions == Numbered(actions.size):
                return numbers
            labels = [actions.label(a) for a in numbers.tolist()]
        elif isinstance(actions.coding, ArrayCoding) and actions.coding.dtype.kind == "f":
            return copies.actions.astype(actions.coding.dtype).reshape(self.n, *actions.coding.shape)
        else:
            labels = [actions.coding.read(row) for row in copies.actions]
        batch: Any = create_empty_array(space, self.n)
        return concatenate(space, labels, batch)
