"""Describes an inferred trajectory."""

import numpy as np

from tolman.control.alignment.result import Alignment
from tolman.report.page import Page
from tolman.report.wording import counted, figures, some
from tolman.report.writing import Summary


def summary(found: Alignment) -> Summary:
    names, lengths = found.demos.state_names, [len(tau) for tau in found.times]
    headline = (
        f"One trajectory of {counted(found.length, 'step')} explains {counted(found.demonstrations, 'demonstration')} "
        f"to within {figures(found.deviation, 3)} (root mean square distance)."
    )
    facts = {
        "Unaligned": f"they lie {figures(found.unaligned_deviation, 3)} from their plain mean",
        "Lengths": f"{min(lengths):,} to {max(lengths):,} steps",
        "State": some(names, len(names), 16),
        "Method": f"EM under a {found.prior} prior, {counted(found.rounds, 'round')}",
    }
    if controls := found.demos.control_names:
        facts["Controls"] = some(controls, len(controls), 16)
    if found.quaternions:
        facts["Quaternions"] = "; ".join(", ".join(names[first : first + 4]) for first in found.quaternions)
    if len(outliers := np.flatnonzero(found.weights < found.weights.max() / 2)):
        facts["Given less weight"] = f"demonstration {some(outliers, len(outliers))}, counting from 0"
    if found.warnings:
        facts["Routes"] = found.warnings
    return headline, facts


def page(found: Alignment) -> Page:
    from tolman.core.export import frame
    from tolman.report.demonstrations import MOST_PATHS, draw_columns, draw_plane
    from tolman.report.style import figure

    demos = found.demos
    settings = {"state": ",".join(demos.state_names), "control": ",".join(demos.control_names) or None}
    made = Page("The intended trajectory", *summary(found), settings | {"prior": found.prior, "rounds": found.rounds})
    made.heading("The trajectory")
    if len(demos.state_names) > 1:
        picture = draw_plane(demos.states, [found.trajectory], demos.state_names)
        made.picture(picture, "The demonstrations in grey, and the inferred trajectory in blue. Dots mark the ends.")
    picture = draw_columns(demos.states, list(found.aligned), found.trajectory, demos.state_names)
    made.picture(picture, "The state, before and after each demonstration is put on the trajectory's clock.")
    if demos.controls and found.controls is not None:
        clock, times = np.arange(len(found.controls)), found.times
        warped = [u[np.searchsorted(tau[: len(u) - 1], clock)] for u, tau in zip(demos.controls, times, strict=True)]
        made.picture(draw_columns(demos.controls, warped, found.controls, demos.control_names), "The controls.")

    made.heading("Timing")
    picture, ax = figure(height=3)
    for k, tau in enumerate(found.times[:MOST_PATHS]):
        ax.plot(tau, np.arange(len(tau)) - tau, linewidth=1.2)
        ax.annotate(f" {k}", (tau[-1], len(tau) - 1 - tau[-1]), color=f"C{k}", size=8, va="center")
    ax.set(xlabel="step of the trajectory", ylabel="steps behind")
    made.picture(picture, "How far each demonstration has fallen behind their mean timing.")
    distances = np.sqrt(((found.aligned - found.trajectory) ** 2).sum(axis=2).mean(axis=1))
    steps = [len(tau) for tau in found.times]
    rows = frame({"demonstration": range(len(steps)), "steps": steps, "distance": distances, "weight": found.weights})
    made.table(rows, "Each demonstration's root mean square distance from the trajectory, and its share in it.")
    return made
