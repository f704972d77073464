"""Says what a controller's variables and steps are, where a learned model decides that."""

from tolman.models.dynamics import Dynamics
from tolman.report.wording import counted, figures, some


def model_facts(model: Dynamics | None) -> dict[str, str]:
    if model is None:
        return {}
    time = f", a time of {figures(model.dt, 4)}" if model.dt else ""
    return {
        "State": some(model.state_names, len(model.state_names), 13),
        "One step": f"{counted(model.stride, 'row')} of the recordings{time}",
    }
