import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument

from tolman.cli import options
from tolman.cli.output import print_facts, print_json
from tolman.core.errors import pick, settings_of


def list_(
    name: Annotated[str | None, Argument(help="`agents`, `problems`, or one of them, to see its settings.")] = None,
    as_json: options.Json = False,
) -> None:
    """The agents and the built-in problems."""
    from tolman.api.names import AGENTS, agent_builder
    from tolman.problems.catalogue import BUILT_IN, maker

    agents: dict[str, Callable[..., Any]] = {"auto": _auto, **{n: agent_builder(n) for n in AGENTS}}
    groups: dict[str, dict[str, Callable[..., Any]]] = {"agents": agents, "problems": {n: maker(n) for n in BUILT_IN}}
    everything = {**groups["agents"], **groups["problems"]}
    if name is not None:
        pick("agent or problem", name, {**groups, **everything})
    if name is not None and name in everything:
        _describe(name, everything[name], "--set" if name in AGENTS else "--with", as_json)
        return
    shown = {
        title: {n: _summary(f) for n, f in group.items()} for title, group in groups.items() if name in (None, title)
    }
    if as_json:
        print_json(shown)
        return
    for title, summaries in shown.items():
        print_facts(title.capitalize(), summaries)
    print("Any Gymnasium id is a problem too. `tolman list NAME` shows the settings of one.")


def _auto() -> None:
    """Chooses an agent from the spaces and the budget, and says which."""


def _describe(name: str, function: Callable[..., Any], option: str, as_json: bool) -> None:
    defaults = {setting: repr(value) for setting, value in settings_of(function).items()}
    if as_json:
        print_json({"name": name, "summary": _summary(function), "settings": defaults})
    else:
        legend = f"\n\nWhat {option} takes, and the defaults. None is off, or chosen for you." * bool(defaults)
        print_facts(f"{name}: {inspect.getdoc(function)}{legend}", defaults)


def _summary(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]
