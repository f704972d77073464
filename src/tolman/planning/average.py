"""Average reward.

In the long run the process stays in one end component. If there are several, each gets its own best gain, and the
choice between them is a problem of total reward in which to stay in one pays its gain.
"""

from dataclasses import replace

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import SettingError
from tolman.planning import graph
from tolman.planning.backup import PairRows
from tolman.planning.constant_gain import component_gains, solve_constant_gain
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.end_components import end_components
from tolman.planning.quotient import quotient_model
from tolman.planning.total import solve_total


def typical_size(rewards: Floats) -> float:
    """The median magnitude of those that are not 0, which a few huge penalties do not move."""
    return float(np.quantile(abs(rewards[rewards != 0]), 0.5, method="lower")) if rewards.any() else 0.0


def solve_average(rows: PairRows, options: SolverOptions, initial: Floats | None = None) -> SolverResult:
    """The values are relative ones if all states have one gain, and rounding leaves them a meaning. Else the gains."""
    if options.method == "gauss-seidel":
        raise SettingError("gauss-seidel need not converge for average reward. Use another method.")
    component, inside = end_components(rows)
    ends = rows.may_sink or graph.terminal_states(rows)[:-1].any()
    has_one_gain = component.max() + 1 + ends <= 1
    if has_one_gain:
        single = solve_constant_gain(rows, options, initial)
        scale = typical_size(rows.reward[single.pair[single.pair >= 0]])
        if single.bound <= max(options.tol, single.rounding_limited * scale / 1000) or component.min() == 0:
            return single

    finer = replace(options, tol=options.tol / 8)
    own = component_gains(rows, component, inside, finer)
    bound, rounding_limited = float(own.bound.max()), bool((own.rounding_limited | (own.bound <= finer.tol)).all())
    gains = np.append(own.gain[component >= 0], [0.0] * int(ends))
    if (spread := float(np.ptp(gains))) <= 2 * bound:  # it does not matter where the process stays
        if not has_one_gain:
            single = solve_constant_gain(rows, options, initial)
            if single.bound <= max(options.tol, 4 * bound):
                return single
        gain = np.full(len(component), gains.min() + spread / 2)
        pair = np.where((own.pair < 0) & (rows.last_pair > rows.first_pair), rows.first_pair, own.pair)
        return SolverResult(gain, pair, bound + spread / 2, single.method, single.iterations, rounding_limited, gain)

    quotient = quotient_model(rows._replace(reward=0 * rows.reward), component, inside, own.gain)
    choice = solve_total(quotient.rows, finer)
    gain, pair = choice.values[quotient.merged], quotient.expand(choice.pair, own.pair)
    rounding_limited = rounding_limited and (choice.rounding_limited or choice.bound <= finer.tol)
    return choice._replace(
        values=gain, pair=pair, bound=bound + choice.bound, rounding_limited=rounding_limited, gain=gain
    )
