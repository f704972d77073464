"""Measures a policy's gain on held-out steps, allowing for whatever else in the log bears on actions and results."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.sorting import commonest
from tolman.data.association import LENIENT, STRICT
from tolman.data.clocks import joint
from tolman.offline import context
from tolman.offline.adjustment import Adjustment, by_boosting, by_counts
from tolman.offline.chain import ChainFit, cell_means, fit_chain, later_sums, refined_cells
from tolman.offline.context import PERIOD, STEP_NUMBER, Finding
from tolman.offline.fitted_values import PooledSteps
from tolman.offline.intervals import ClusteredErrors, Placebos
from tolman.offline.log import Log

_MOST_LAGS, _NEGLIGIBLE = 12, 0.05
_COMMONEST = 3
_FEW_UNITS, _FEWEST_GROUPS = 1000, 8
_HORIZONS = 3


class GainEstimate(NamedTuple):
    """In units of reward: higher is better."""

    gain: float
    lower: float
    upper: float
    exposure: float  # the discounted number of decisions in an episode that differ from practice
    unsupported: float  # the share of the policy's changes that go where the log has no overlap
    outcome_spread: float  # the standard deviation of r + γ V(s′) at the changes
    return_variance: float  # of an episode under the reference, plus that of one under the policy
    of_steps: Floats  # each held-out step's part of the gain
    missed: Floats  # each held-out step's part of the unsupported changes
    values: Floats  # of each held-out step's state, under the policy
    placebos: Placebos | None


class Target(NamedTuple):
    """A policy as each state's chance of each action, or None for practice; and its fitted V for each pooled row."""

    policy: Floats | None
    values: Floats | None


class _PolicyEstimate(NamedTuple):
    """One of the two policies that are compared. The arrays are for each held-out step, but for `at_starts`."""

    fit: ChainFit
    unknown: float
    cell: Ints
    start_cells: Ints
    at_starts: Floats
    values: Floats
    control: Floats  # the modelled result, less its mean in the cell
    influence: Floats
    changed: Floats
    intended: Floats


class Evidence:
    """What one log can say of any policy. Its models are fitted once."""

    def __init__(self, log: Log, discount: float) -> None:
        steps = log.steps
        self.log, self.discount, self.held_out = log, discount, np.flatnonzero(log.held_out)
        if discount == 1 and not steps.ended.any():
            raise ProblemError(f"No episode of {log.name} ends, so its total is not defined. Use a discount below 1.")
        whole_episodes = not (steps.follows[1:] & (log.held_out[1:] != log.held_out[:-1])).any()
        own_starts = log.starts[log.held_out[log.starts]]
        self.starts = own_starts if whole_episodes and len(own_starts) and log.notes.episodes > 1 else log.starts
        self.pooled = None if log.by_counts else PooledSteps(log, np.arange(len(steps.s)), discount)
        self.practice = Target(None, None)
        if not log.sequential:
            y, self.practice_value = steps.r, float(steps.r.mean())
        elif self.pooled is None:
            fit, _ = fit_chain(steps, len(log.x), None, steps.s[log.starts], discount)
            y, self.practice_value = fit.residual, float(fit.values[steps.s[log.starts]].mean())
        else:
            self.practice = Target(None, values := self.pooled.evaluate(None))
            y = self.pooled.targets(values) - values[: len(steps.s)]
            self.practice_value = float(values[log.starts].mean())
        self.by_state = by_counts(log, y) if self.pooled is None else by_boosting(log, self.pooled, y)
        self._action = self.by_state.action_residuals()
        self.findings = context.screen(log, self._action, self.by_state.residual)

    @functools.cached_property
    def confounders(self) -> list[Finding]:
        """The time and the past, where they bear on the action. Randomisation rules out all but the time."""
        sources = ("time",) if self.log.unconfounded else ("time", "past actions", "past")
        possible = [each for each in self.findings if each.covariate.source in sources]
        return [each for each in possible if each.action_p < STRICT / len(possible) ** 0.5 or each.predicts_both]

    @functools.cached_property
    def suspects(self) -> list[Finding]:
        """The other columns that bear on both. Each may be a cause of the action, or one of its effects."""
        others = [] if self.log.unconfounded else [each for each in self.findings if each.covariate.source == "other"]
        return [each for each in others if each.predicts_both]

    @functools.cached_property
    def memory(self) -> list[Finding]:
        """What shows that the state is incomplete: earlier actions, or the step number, bear on the result.

        In episodes that are long and never end, the step number is only the time, and is allowed for as that.
        """
        is_short = self.log.steps.ended.any() or self.log.step_number.max() * (1 - self.discount) <= _HORIZONS

        def is_memory(covariate: context.Covariate) -> bool:
            return covariate.source == "past actions" or (covariate.name == STEP_NUMBER and bool(is_short))

        return [each for each in self.findings if each.result_p < STRICT and is_memory(each.covariate)]

    @functools.cached_property
    def adjusted(self) -> Adjustment:
        return self._given(self.confounders)

    @functools.cached_property
    def with_suspects(self) -> Adjustment:
        return self._given(self.confounders + self.suspects)

    @functools.cached_property
    def clusters(self) -> dict[str, Ints]:
        """By what errors are counted.

        The period is a cluster if it bears on the actions or the results. In a randomised log, a column of labels
        that bears on both names the groups that were drawn together.
        """
        clusters = dict(self.log.split.clusters)
        for finding in self.findings:
            name, source, group, form = finding.covariate
            if name == PERIOD:
                name, is_shared = "period", min(finding.action_p, finding.result_p) < LENIENT / 10
            else:
                is_shared = self.log.randomized and source == "other" and form != "number" and finding.predicts_both
            if is_shared and group.max() >= _FEWEST_GROUPS:
                clusters[name.removeprefix("the ")] = group
        return clusters

    def target(self, policy: Floats | None) -> Target:
        if policy is None or self.pooled is None or not self.log.sequential:
            return self.practice._replace(policy=policy)
        rho = self.adjusted.weights(policy, np.arange(len(self.log.steps.s))).rho
        return Target(policy, self.pooled.evaluate(rho, self.practice.values))

    def measure(
        self, target: Target, reference: Target, models: Adjustment, *, with_past: bool = False, check: bool = True
    ) -> GainEstimate:
        """`with_past` does not take the state to be complete. `check` runs the placebos."""
        steps, a = self.log.steps, self.log.steps.a[self.held_out]
        old = self._estimated(reference, models, with_past)
        new = self._estimated(target, models, with_past, old.unknown)
        difference = new.at_starts - old.at_starts
        gain, contrast = float(difference.mean()), new.fit.occupancy * new.fit.ratio - old.fit.occupancy * old.fit.ratio
        errors = ClusteredErrors([group[self.held_out] for group in self.clusters.values()], contrast, old.fit.residual)
        noise = _pooled_variances(old.cell, a, old.fit.residual)[a]
        below, above = errors.margins(new.influence - old.influence, noise, float(difference.var()) / len(difference))
        placebos = None
        if check and contrast.any():
            time = None if self.log.time is None else self.log.time[self.held_out]
            placebos = errors.placebos(time, bool(self.log.columns.episode or steps.follows.any()))
            below, above = below * placebos.widening, above * placebos.widening
        below, above = np.add((below, above), self._unknown_margins(new, old))

        changes = [each.fit.occupancy * each.changed for each in (new, old)]
        exposure = float(changes[0] @ new.fit.share + changes[1] @ old.fit.share)
        intended = float(new.fit.occupancy @ new.intended + old.fit.occupancy @ old.intended)
        missed = new.fit.occupancy * (new.intended - new.changed) + old.fit.occupancy * (old.intended - old.changed)
        stretch = intended / exposure if exposure > 1e-12 else math.inf  # the unmeasured changes may do as the others
        bias = models.bias * sum(each.fit.occupancy @ (each.changed > 0) for each in (new, old))
        lower, upper = gain - below - bias, gain + above + bias
        if intended > 1e-12:
            lower = lower if lower > 0 else (lower or -1) * stretch
            upper = upper if upper < 0 else (upper or 1) * stretch
        else:
            gain = lower = upper = 0.0
        spread = math.sqrt(np.average(new.fit.residual**2, weights=changes[0] * new.fit.ratio + 1e-300))
        advantage = old.fit.residual + old.control - new.control
        of_steps = new.fit.ratio * advantage + new.control - old.fit.ratio * old.fit.residual - old.control
        return GainEstimate(
            gain=gain,
            lower=float(lower),
            upper=float(upper),
            exposure=exposure,
            unsupported=float(missed.sum()) / intended if intended > 1e-12 else 0.0,
            outcome_spread=spread,
            return_variance=self._return_variance(new) + self._return_variance(old) if lower > 0 else math.nan,
            of_steps=new.fit.occupancy * of_steps,
            missed=missed,
            values=new.values,
            placebos=placebos,
        )

    def _given(self, findings: list[Finding]) -> Adjustment:
        if not findings:
            return self.by_state
        return self.by_state.given(*context.features([each.covariate for each in findings], self._action))

    def _estimated(
        self, target: Target, models: Adjustment, with_past: bool, unknown: float | None = None
    ) -> _PolicyEstimate:
        held_out, n = self.held_out, len(self.held_out)
        steps = self.log.steps.where(held_out)
        steps = steps._replace(follows=steps.follows & np.append(False, np.diff(held_out) == 1))
        shape = len(self.log.x), self.log.actions.size
        policy = np.broadcast_to(0.0 if target.policy is None else target.policy, shape)
        rho, expected, changed, intended = models.weights(policy, held_out)
        cell, n_cells = self._cells(target, rho, with_past)
        potential = np.zeros(len(cell)) if target.values is None else self._at_points(target.values)
        (now, after, start_cells), (v, v_next, v_start) = np.split(cell, [n, 2 * n]), np.split(potential, [n, 2 * n])
        control = expected - cell_means(now, expected)[now]
        shaped = steps._replace(s=now, s_next=after, r=steps.r + self.discount * v_next * ~steps.ended - v - control)
        rho_or_none = None if target.policy is None else rho
        fit, unknown = fit_chain(shaped, n_cells, rho_or_none, start_cells, self.discount, unknown)

        influence = fit.occupancy * (fit.ratio * fit.residual / np.sqrt(1 - self._leverage(now, fit.ratio)) + control)
        at_starts = v_start + fit.values[start_cells]
        if with_past and any(each.covariate.source == "past actions" for each in self.memory):
            pair = joint(now, steps.a)
            innovation = fit.residual + control - cell_means(pair, fit.residual + control)[pair]
            lags = sum(self.discount**k > _NEGLIGIBLE for k in range(1, _MOST_LAGS + 1))
            later = later_sums(innovation, steps.follows, steps.ended, self.discount, lags)
            delayed = fit.occupancy * (fit.ratio - 1) * later
            at_starts, influence = at_starts + delayed.sum(), influence + delayed - delayed.mean()
        return _PolicyEstimate(
            fit, unknown, now, start_cells, at_starts, v + fit.values[now], control, influence, changed, intended
        )

    def _at_points(self, of_rows: Array) -> Array:
        """For the held-out steps' states, then their next states, and then the starts."""
        steps = self.log.steps if self.pooled is None else self.pooled.steps
        return of_rows[np.r_[steps.s[self.held_out], steps.s_next[self.held_out], steps.s[self.starts]]]

    def _cells(self, target: Target, rho: Floats, with_past: bool) -> tuple[Ints, int]:
        """The cell of each point, and the number of cells."""
        keys = self._past_keys if with_past else []
        if self.pooled is None:
            cell = self._at_points(np.arange(len(self.log.x), dtype=np.int32))
            if not keys:
                return cell, len(self.log.x)
        else:
            cell = np.zeros(2 * len(self.held_out) + len(self.starts), np.int32)
            if target.values is not None:
                keys = [self._at_points(target.values), *keys]
            if target.values is not None and target.policy is not None:
                mean_action = target.policy @ np.arange(1, target.policy.shape[1] + 1)
                keys.append(self._at_points(mean_action[self.pooled.states]))
        cell = refined_cells(cell, keys, 1.0 * (rho > 0))
        return cell, int(cell.max()) + 1

    @functools.cached_property
    def _past_keys(self) -> list[Array]:
        """What joins the state: the step number, and the last action if it is a common one."""
        steps = self.log.steps
        pairs: list[tuple[Array, Array]] = []
        if any(each.covariate.name == STEP_NUMBER for each in self.memory):
            t = self.log.step_number  # it must show an ending exactly; otherwise early and late are enough
            pairs.append((t, t + 1) if steps.ended.any() else (t >= t.mean() / 2, t + 1 >= t.mean() / 2))
        if any(each.covariate.source == "past actions" for each in self.memory):
            tested = commonest(steps.a, min(_COMMONEST, self.log.actions.size - 1))
            pairs += [(context.before(steps.a == b, steps.follows), 1.0 * (steps.a == b)) for b in tested]
        return [np.r_[now[self.held_out], after[self.held_out], now[self.starts]] for now, after in pairs]

    def _leverage(self, cell: Ints, ratio: Floats) -> Floats:
        """The share of its cell's weight that a step's unit has. Its residual is too small by that (HC2)."""
        own: Array = ratio
        if self.log.split.unit.max() < _FEW_UNITS:
            group = joint(cell, self.log.split.unit[self.held_out])
            own = np.bincount(group, ratio)[group]
        leverage: Floats = np.minimum(own / np.bincount(cell)[cell], 0.75)
        return leverage

    def _unknown_margins(self, new: _PolicyEstimate, old: _PolicyEstimate) -> tuple[float, float]:
        """As if the states that were never left were the worst, or the best, of the known; and the solver's error."""
        lost = [each.fit.visits[~each.fit.chain.model.known].sum() for each in (new, old)]
        shifts = (lost[0] - lost[1]) * (old.fit.values - old.unknown)
        error = sum(each.fit.chain.model.accuracy * each.fit.visits.sum() for each in (new, old))
        return error - min(shifts.min(), 0), error + max(shifts.max(), 0)

    def _return_variance(self, valued: _PolicyEstimate) -> float:
        """Var G = Var V(s₀) + Σ γ²ᵗ E[Var(r + γ V(s′) | sₜ)]"""
        fit, n_cells = valued.fit, len(valued.fit.values)
        start = np.bincount(valued.start_cells, minlength=n_cells) / len(valued.start_cells)
        squares = cell_means(valued.cell, fit.ratio * (fit.residual + valued.control) ** 2, n_cells)
        return float(valued.at_starts.var() + fit.chain.visits(start, self.discount**2) @ squares)


def _pooled_variances(cell: Ints, a: Ints, residual: Floats) -> Floats:
    """Each action's variance within cells, with one more step's worth of the variance of all the residuals."""
    pair = joint(cell, a)
    squares, freedom = (residual - cell_means(pair, residual)[pair]) ** 2, 1 - 1 / np.bincount(pair)[pair]
    variances: Floats = (np.bincount(a, squares) + residual.var()) / (np.bincount(a, freedom) + 1)
    return variances
