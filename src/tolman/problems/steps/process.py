"""A model of steps, and the choice of how to hold it: listed in full, in shared tables, or computed each time."""

import functools
import zlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints, generator, require_memory
from tolman.core.errors import LimitError, ProblemError
from tolman.problems.sparse_model import SparseModel
from tolman.problems.steps.backups import StepBackups, SweepOptions
from tolman.problems.steps.blocks import in_blocks, shares
from tolman.problems.steps.compiling import Pricing, StepRunner
from tolman.problems.steps.exogenous import always
from tolman.problems.steps.functions import StepFunctions
from tolman.problems.steps.listing import Listing, exogenous_mover, list_pairs, stored_model
from tolman.problems.steps.outcomes import StepOutcomes
from tolman.problems.steps.tables import PairTables, tabulate

MOST_LISTED = 2**21
"""A model with no more outcomes than this is simply listed, and then has every method of the solver."""

_SHORT_ROW, _MOST_SHORT_ROWS = 4, 2**24  # so is one whose rows are too short to gain by sharing
_MOST_DETERMINISTIC = 2**22  # pairs: with no shocks, more than these are quicker to compute than to store
BYTES_PER_STATE, _BYTES_PER_OUTCOME, _BYTES_PER_PAIR = 160, 24, 60
_SAMPLED_PAIRS, _BLOCK = 400, 2**19


class Survey(NamedTuple):
    """What one pass over all pairs shows: each state's best reward, signed to be maximised, and its choice."""

    best: Floats
    choice: Ints
    may_end: bool


@dataclass(frozen=True, eq=False)
class StepProcess:
    """The model at time `t`, with its rewards repriced. `choices` may limit each state to a few actions, or -1."""

    runner: StepRunner
    t: int = 0
    pricing: Pricing = Pricing()  # noqa: RUF009
    choices: Ints | None = None

    @property
    def functions(self) -> StepFunctions:
        return self.runner.functions

    @property
    def n_states(self) -> int:
        return self.functions.states.size

    @property
    def width(self) -> int:
        """The most actions that a state has."""
        return self.functions.actions.size if self.choices is None else int(self.choices.shape[1])

    @property
    def n_pairs(self) -> int:
        """With those that are unavailable."""
        return self.n_states * self.width

    @property
    def longest(self) -> int:
        """The most terms that are added up in a backup."""
        return self.functions.most_outcomes + sum(map(len, self.functions.chains))

    def __getstate__(self) -> dict[str, Any]:
        """Tables are quicker to build again than to send."""
        return {name: value for name, value in vars(self).items() if name not in ("tables", "in_full")}

    def source(self, measuring: bool = False, one_action: bool = False) -> StepOutcomes:
        return self.runner.outcomes(self.t, self.pricing, measuring, one_action or self.choices is not None)

    def prepare(self, passes: float = 1) -> None:
        self.runner.prepare(passes * self.n_pairs * self.functions.n_shocks)

    def action_of(self, s: Ints, column: Ints) -> Ints:
        return column if self.choices is None else np.where(column < 0, -1, self.choices[s, column])

    def _shares(self, n: int) -> list[range]:
        return shares(n, self.n_pairs * self.functions.n_shocks, self.runner.loop is not None)

    def estimated_size(self, by_reward: bool) -> tuple[float, float]:
        """How many pairs are available, and how many outcomes they have in full, from a sample."""
        self.prepare()
        n = min(_SAMPLED_PAIRS, self.n_pairs, max(_BLOCK // self.functions.n_shocks, 20))
        s, column = generator(0).integers([[self.n_states], [self.width]], size=(2, n))
        a = self.action_of(s, column)
        sample = list_pairs(self.source(one_action=True), s[a >= 0], a[a >= 0], by_reward)
        return len(sample.s) * self.n_pairs / n, len(sample.probability) * self.mean_moves * self.n_pairs / n

    @property
    def mean_moves(self) -> float:
        """The mean number of ways in which the exogenous variables may move."""
        return float(np.prod([np.count_nonzero(P) / len(P) for P in self.functions.chains]))

    def is_small(self) -> bool:
        """Whether listing it in full is best."""
        if self.n_pairs * self.functions.most_outcomes * self.mean_moves <= MOST_LISTED:
            return True
        pairs, outcomes = self.estimated_size(by_reward=True)
        has_short_rows = outcomes <= _SHORT_ROW * pairs and self.width <= 64 and self.n_pairs <= _MOST_SHORT_ROWS
        return self.n_pairs <= 8 * _MOST_SHORT_ROWS and (outcomes <= MOST_LISTED or has_short_rows)

    def listed(self, by_reward: bool, moving: bool = True) -> tuple[SparseModel, dict[str, Floats]]:
        """The model in full, and its measures. With `by_reward`, each outcome keeps its own reward.

        Unless `moving`, the exogenous variables stay as they are.
        """
        moves = self.mean_moves if moving else 1.0
        if (each := self.functions.most_outcomes * moves) * self.n_pairs > MOST_LISTED:
            pairs, outcomes = self.estimated_size(by_reward)
            outcomes *= moves / self.mean_moves
            what = f"This job reads the model in full. Listing its {outcomes:,.0f} or so outcomes"
            require_memory(what, _BYTES_PER_PAIR * pairs + (_BYTES_PER_OUTCOME + 8 * by_reward) * outcomes)
        self.prepare()
        parts, moved = self._shares(self.n_pairs), exogenous_mover(self.functions.chains if moving else ())
        sources = [self.source(measuring=True) for _ in parts]

        def block(thread: int, begin: int, end: int) -> Listing:
            s, column = np.divmod(np.arange(begin, end), self.width)
            a = self.action_of(s, column)
            return moved(list_pairs(sources[thread], s[a >= 0], a[a >= 0], by_reward))

        pieces = in_blocks("Building the model", block, parts, each, most=max(int(_BLOCK / each), 1))
        if not any(len(piece.s) for piece in pieces):
            raise self._nothing_allowed()
        return stored_model(self.functions, pieces)

    @functools.cached_property
    def in_full(self) -> tuple[SparseModel, dict[str, Floats]]:
        return self.listed(by_reward=False)

    @functools.cached_property
    def tables(self) -> PairTables | None:
        """None where storing the pairs does not pay, or they do not fit."""
        f = self.functions
        is_quick = f.n_shocks == 1 and self.n_pairs > _MOST_DETERMINISTIC
        self.prepare()
        if self.choices is None and (f.varies_with_time or (is_quick and self.runner.loop)):
            return None
        needed = BYTES_PER_STATE * self.n_states + (44 + 8 * len(f.measures)) * self.n_pairs
        room = self.n_pairs * f.most_outcomes
        while room and not _fits(2 * (needed + _BYTES_PER_OUTCOME * room)):
            room //= 2
        new_source = functools.partial(self.source, measuring=True)
        tables = tabulate(new_source, self._shares(self.n_states), self.choices, room) if room else None
        if tables is None and self.choices is not None:
            raise LimitError(f"The transitions of one policy, in {self.n_states:,} states, do not fit in memory.")
        return tables

    def backups(self, minimize: bool, weight: float = 1.0) -> StepBackups:
        """They maximise the reward, or its negative, times `weight`."""
        pairs = self.tables or self.source
        return StepBackups(self.functions, pairs, -weight if minimize else weight, self.runner.loop is not None)

    def chain(self, choice: Ints) -> PairTables:
        """The tables, with one column, of the policy that makes these choices."""
        if self.tables is None:
            found = replace(self, choices=choice[:, None]).tables
            assert found is not None
            return found
        s = np.arange(self.n_states)
        row = np.where(choice < 0, np.int32(-1), self.tables.row[s, choice])
        return self.tables._replace(row=row[:, None], reward=self.tables.reward[s, choice][:, None])

    def only(self, s: Ints, a: Ints) -> "StepProcess":
        """The process with no other pairs than these."""
        order = np.argsort(s.astype(np.int64) * self.functions.actions.size + a, kind="stable")
        s, a = s[order], a[order]
        if self.choices is not None:
            kept = (self.choices[s] == a[:, None]).any(axis=1)
            s, a = s[kept], a[kept]
        column = np.arange(len(s)) - np.searchsorted(s, np.arange(self.n_states))[s]
        require_memory("A table of the policy's actions", 4 * self.n_states * (int(column.max(initial=0)) + 1))
        choices = np.full((self.n_states, column.max(initial=0) + 1), -1, np.int32)
        choices[s, column] = a
        return replace(self, choices=choices)

    def repriced(self, prices: Floats, weight: float) -> "StepProcess":
        """The process whose reward is `weight` times this one's, plus each price times its measure."""
        before = self.pricing.prices if len(self.pricing.prices) else 0.0
        made = replace(self, pricing=Pricing(weight * self.pricing.weight, weight * before + prices))
        if tables := vars(self).get("tables"):
            reward = weight * tables.reward + sum(price * m for price, m in zip(prices, tables.measures, strict=True))
            vars(made)["tables"] = tables._replace(reward=reward)
        return made

    @functools.cached_property
    def _surveys(self) -> dict[bool, Survey]:
        return {}

    def survey(self, minimize: bool | None = None) -> Survey:
        """The first pass, which finds any mistake in the model's functions."""
        minimize = self.functions.unavailable > 0 if minimize is None else minimize
        if minimize not in self._surveys:
            backups, best, choice = self.backups(minimize), np.empty(self.n_states), np.full(self.n_states, -1)
            backups.sweep(np.zeros(self.n_states), 1.0, best, choice, self.t)
            self._surveys[minimize] = Survey(best, choice, backups.may_end)
        return self._surveys[minimize]

    def require_sound(self) -> None:
        """Report any mistake now. Of a model that varies with time, only some pairs at t = 0 are tried."""
        if self.functions.varies_with_time:
            self.estimated_size(by_reward=False)
        elif (self.survey().choice < 0).all():
            raise self._nothing_allowed()

    @functools.cached_property
    def feasible(self) -> Bools:
        """The states from which some policy is sure never to meet one that allows no action."""
        feasible, count = self.survey().choice >= 0, self.n_states
        while count > (count := int(feasible.sum())):
            feasible = self.greedy(np.where(feasible, 0.0, -np.inf), 1.0, False) >= 0
        return feasible

    @functools.cached_property
    def terminal(self) -> Bools:
        """The states whose actions all loop with reward 0, wherever the exogenous variables may go."""
        best, choice, _ = self.survey()
        s = np.flatnonzero(always(self.functions.chains, best == 0))
        s = np.setdiff1d(s, self._not_looping(s, choice[s]), assume_unique=True)
        every = np.repeat(s, self.width), np.tile(np.arange(self.width), len(s))
        terminal = np.zeros(self.n_states, np.bool_)
        terminal[s], terminal[self._not_looping(*every)] = True, False
        return always(self.functions.chains, terminal)

    def _not_looping(self, s: Ints, column: Ints) -> Ints:
        """The states of those of the pairs that may lead elsewhere, or pay."""
        found, size = [np.zeros(0, np.int32)], max(_BLOCK // self.functions.most_outcomes, 1)
        a = self.action_of(s, column)
        s, a = s[a >= 0], a[a >= 0]
        for i in range(0, len(s), size):
            some = list_pairs(self.source(one_action=True), s[i : i + size], a[i : i + size], by_reward=True)
            own = np.repeat(some.s, some.length)
            found.append(own[((some.next_state != own) & (some.next_state != ~own)) | (some.outcome_reward != 0)])
        return np.concatenate(found)

    def swept(self, v: Floats, gamma: float, minimize: bool, options: SweepOptions) -> tuple[Floats, Ints]:
        """Tv, and the best action in each state or -1. Values are signed so that higher is better."""
        new, choice = np.empty(self.n_states), np.full(self.n_states, -1)
        self.backups(minimize).sweep(v, gamma, new, choice, self.t, options)
        return new, self.action_of(np.arange(self.n_states), choice)

    def greedy(self, v: Floats, gamma: float, minimize: bool) -> Ints:
        return self.swept(v, gamma, minimize, SweepOptions())[1]

    def action_values(self, v: Floats, gamma: float, minimize: bool) -> Floats:
        require_memory("Q as a full table", 16 * self.n_states * self.functions.actions.size)
        q = np.empty((self.n_states, self.width))
        self.swept(v, gamma, minimize, SweepOptions(q=q))
        return self._by_action(q, -np.inf)

    def leading_to(self, states: Bools) -> Bools:
        """A table of whether each action is available, and sure to lead to one of these states."""
        require_memory("A table of the available actions", 2 * self.n_states * self.functions.actions.size)
        feasible = np.empty((self.n_states, self.width), np.bool_)
        self.swept(np.where(states, 0.0, -np.inf), 1.0, False, SweepOptions(feasible=feasible))
        return self._by_action(feasible, False)

    def _by_action(self, table: Array, missing: float) -> Array:
        if self.choices is None:
            return table
        full = np.full((self.n_states, self.functions.actions.size), missing, table.dtype)
        s, column = np.nonzero(self.choices >= 0)
        full[s, self.choices[s, column]] = table[s, column]
        return full

    def checksum(self, t: int) -> int:
        """Of the mean Q and the best action under arbitrary values, which change with the rewards and transitions."""
        process = self if t == self.t else replace(self, t=t)
        means, best = process.swept(generator(0).random(self.n_states), 1.0, False, SweepOptions(at_random=True))
        return zlib.crc32(np.r_[means, best].astype(np.float32).data)

    def _nothing_allowed(self) -> ProblemError:
        return ProblemError(
            f"The {'model' if self.choices is None else 'policy'} has no available action in any state."
        )


def _fits(n_bytes: float) -> bool:
    try:
        require_memory("", n_bytes)
    except LimitError:
        return False
    return True
