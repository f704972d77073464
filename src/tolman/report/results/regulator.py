"""Describes a linear-quadratic regulator."""

import numpy as np

from tolman.control.regulator import Regulator
from tolman.core.arrays import Floats
from tolman.models.rollout import roll_out_python
from tolman.models.stepping import at
from tolman.report.learned_model import model_facts
from tolman.report.page import Page
from tolman.report.wording import counted, numbers
from tolman.report.writing import Summary

_MOST_STEPS = 2000


def summary(best: Regulator) -> Summary:
    if best.horizon is not None:
        headline = f"The optimal law for {counted(best.horizon, 'step')}. At the first, u = k − K x with:"
    elif best.spectral_radius is None:
        headline = "The bounds do not allow the control that holds the target. Without them, u = k − K x with:"
    else:
        fate = "shrink" if best.spectral_radius < 1 - 1e-12 else "do not all shrink: the slowest changes"
        pace = f"by a factor of {best.spectral_radius:.4g} {'in a unit of time' if best.continuous else 'a step'}"
        headline = f"Under the optimal law u = k − K x, errors {fate} {pace}."
        if best.unclipped_range is not None:
            headline += " That holds only while no control is clipped: from farther away, it may not be stable."
    K, k = best.policy.law.gains[0], np.atleast_2d(best.feedforward)[0]
    facts = {f"K, row {a}": numbers(row) for a, row in enumerate(K[:12])}
    facts["k"] = numbers(k)
    if best.unclipped_range is not None:
        facts["Never clipped"] = f"from an error of up to {numbers(best.unclipped_range)} in one state"
    return headline, facts | model_facts(best.model)


def page(best: Regulator) -> Page:
    from tolman.report.trajectories import trajectory

    made = Page("A linear-quadratic regulator", *summary(best), {"horizon": best.horizon, "discount": best.discount})
    law, stages, n = best.policy.law, best.stages, best.policy.layout.n
    closed = stages.F[0] @ np.vstack([np.eye(law.gains.shape[2]), -law.gains[0]])
    settling = 5 / -np.log(np.clip(np.abs(np.linalg.eigvals(closed)).max(), 0.5, 0.999))
    start = law.states[0] + best.policy.layout.steady(np.ones(n), np.zeros(len(law.low)))

    def control(x: Floats, t: int) -> Floats:
        return law.apply(x, at(law.gains, t))

    def step(x: Floats, u: Floats, t: int) -> Floats:
        return np.asarray(stages.F[at(stages.F, t)] @ np.r_[x, u] + stages.c[at(stages.c, t)])

    X, U = roll_out_python(step, control, start, min(best.horizon or int(settling) + 5, _MOST_STEPS))
    made.picture(
        trajectory(X[:, :n], U, best.model, (law.low, law.high)),
        "The linear model's response, from an error of 1 in every state."
        + " Time is cut into fine steps." * best.continuous,
    )
    made.table(best.policy.to_frame(500), "The law, written as u − K (x − the x shown).", len(law.gains))
    return made
