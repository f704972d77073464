"""`imitate`: from demonstrations to a policy that acts like them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tolman.control.alignment import attitudes
from tolman.control.alignment.demos import Demos
from tolman.control.alignment.dynamics import batched
from tolman.control.alignment.reading import opened, read_demos
from tolman.control.bounds import Bounds, limits
from tolman.core.errors import ProblemError, SettingError, number, pick, whole
from tolman.imitation import cloning, forward_model, reading, selection
from tolman.imitation.labelled import DemosLike
from tolman.imitation.mixture import ACTS
from tolman.imitation.policy import Imitation, PolicyInterface
from tolman.jit.threads import one_blas_thread
from tolman.models.dynamics import DynamicsLike, as_dynamics

METHODS = ("auto", "clone", "mixture", "track")


def imitate(
    states: DemosLike,
    actions: ArrayLike | Sequence[object] | None = None,
    *,
    method: str = "auto",
    estimator: str | cloning.ScikitEstimator | None = None,
    components: int | None = None,
    act: str | None = None,
    stiffness: float | None = None,
    dynamics: DynamicsLike | None = None,
    bounds: Bounds | None = None,
    seed: int = 0,
    state: str | Sequence[str] | None = None,
    action: str | Sequence[str] | None = None,
    episode: str | Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
) -> Imitation:
    """A policy that acts as the demonstrations do. By default its method is chosen on held-out demonstrations.

    Parameters
    ----------
    states
        A list or array of states for each demonstration; or tables, .npy or .npz files, or a folder.
    actions
        With lists or arrays, the actions of each demonstration. With none, the policy's action is the change of
        state: x += policy(x).
    method
        "clone" fits a table or an estimator. "mixture" conditions a Gaussian mixture on the state. "track" aligns the
        demonstrations and follows the result with LQR. A setting of one method picks that method.
    estimator
        What clones: "linear", "trees", "knn", "svr", or any of scikit-learn's.
    components
        The size of the mixture. By default, the one under which held-out actions are most likely.
    act
        Whether a mixture takes its "mode" (the default), its "mean" or a "sample".
    stiffness
        How firmly to track. 2 corrects about twice as fast as the default of 1.
    dynamics
        For tracking and roll-outs: a function (x, u) -> next x, a model from `identify`, or the file or
        `file.py:name` of either. By default a model is learned.
    bounds
        (low, high), to which actions are clipped.
    seed
        The seed of all random numbers.
    state, action, episode, time
        With tables, the columns that have these roles. By default they are found by their usual names, and the state
        is every column that has no other role.
    ignore
        With tables, columns that play no part.

    Returns
    -------
    Imitation
        The policy, with the held-out error of each method that was tried.

    Examples
    --------
    >>> import tolman
    >>> policy = tolman.imitate([["low", "high", "low"], ["high", "low"]], [["buy", "wait", "buy"], ["wait", "buy"]])
    >>> policy("low"), policy("high")
    ('buy', 'wait')
    """
    method = _method(method, {"estimator": estimator, "components": components, "act": act, "stiffness": stiffness})
    pick("way to act", act or "mode", dict.fromkeys(ACTS))
    size = None if components is None else whole("components", components, 1)
    gain_scale = 1.0 if stiffness is None else number("stiffness", stiffness, 1e-6, 1e6)
    options = selection.ImitationOptions(method, estimator, size, act or "mode", gain_scale, whole("seed", seed))
    roles = {"state": state, "action": action, "episode": episode, "time": time, "ignore": ignore}
    found = opened(states, roles, actions)
    classifies = cloning.is_classifier(estimator)
    numeric = method in ("mixture", "track") or dynamics is not None or bounds is not None or classifies is False
    with one_blas_thread():
        if not numeric and reading.actions_are_labels(found, actions, force=bool(classifies)):
            if estimator is None and reading.states_are_labels(found, actions):
                return selection.table(reading.discrete_examples(found, actions), options.seed)
            return selection.classifier(reading.vector_examples(found, actions), options)
        if classifies:
            raise SettingError(f"{type(estimator).__name__} is a classifier, and these actions are not labels.")
        reading.ask_about_text(found)
        demos, scalar = read_demos(found, actions, "actions"), reading.action_is_scalar(found, actions)
        return _continuous_policy(demos, scalar, as_dynamics(dynamics), bounds, options)


def _method(method: str, settings: dict[str, Any]) -> str:
    """A setting that only one method has picks that method."""
    pick("method", method, dict.fromkeys(METHODS))
    owners = {"estimator": "clone", "components": "mixture", "act": "mixture", "stiffness": "track"}
    for name in (name for name, value in settings.items() if value is not None):
        if method not in ("auto", owners[name]):
            raise SettingError(f"{name} is a setting of the method {owners[name]}, not of {method}.")
        method = owners[name]
    return method


def _continuous_policy(
    demos: Demos, scalar: bool, dynamics: Any, bounds: Any, options: selection.ImitationOptions
) -> Imitation:
    known: forward_model.ForwardModel | None
    if demos.controls is None:
        if dynamics is not None:
            raise SettingError("With dynamics, give the demonstrations' actions too.")
        if min(map(len, demos.states)) < 2:
            raise ProblemError("With no actions, every demonstration needs at least two states.")
        paths = attitudes.signed_alike(demos.states, attitudes.find(demos.states, None))
        moves, names = [np.diff(x, axis=0) for x in paths], tuple(f"Δ{name}" for name in demos.state_names)
        demos = demos._replace(states=paths, controls=moves, control_names=names)
        known = forward_model.ForwardModel(np.add)
    elif dynamics is not None:
        known = forward_model.ForwardModel(batched(dynamics))
        known.plant(*(rows[:1] for rows in demos.pairs()))  # raise its errors now, and not as a method's failure
    else:
        known = forward_model.learned(demos, _identified)
    allowed = None if bounds is None else limits(bounds, len(demos.control_names))
    interface = PolicyInterface(demos.state_names, None, demos.control_names, allowed, scalar)
    return selection.continuous_policy(demos, known, interface, options)


def _identified(demos: Demos) -> Any:
    from tolman.api.identifying import identify

    with warnings.catch_warnings(action="ignore"):
        return identify(demos.states, demos.controls, features="polynomial", delay=0)
