"""Says what a policy does, in the same words for a solution and for an evaluation."""

from collections.abc import Mapping

from tolman.planning.behaviour import Behaviour
from tolman.planning.criteria import Criterion
from tolman.report.wording import figures


def per_step(criterion: Criterion) -> str:
    """What follows a figure that is an average."""
    if criterion.kind != "average":
        return ""
    return " per unit of time" if criterion.per_unit_time else " a step"


def measure_facts(behaviour: Behaviour, limits: Mapping[str, float], prices: Mapping[str, float]) -> dict[str, str]:
    facts = {}
    for name, amount in behaviour.measures.items():
        text = figures(amount) + (" on average" if behaviour.criterion.kind == "average" else " in all")
        if name in limits:
            cost = f"shadow price {figures(prices[name], 4)}" if prices[name] else "which does not bind"
            text += f"; limit {figures(limits[name])}, {cost}"
        facts[f"Measure: {name}"] = text
    return facts


def note_facts(notes: list[str]) -> dict[str, str]:
    return {"Note" + f" {number}" * (len(notes) > 1): note for number, note in enumerate(notes, 1)}
