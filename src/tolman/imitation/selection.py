"""Model selection: fits the methods that suit the demonstrations, and keeps the best on held-out ones."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tolman.control.alignment.demos import Demos
from tolman.core.arrays import Floats
from tolman.core.errors import ConvergenceError, ProblemError
from tolman.imitation import cloning, tracking, validation
from tolman.imitation.folds import FOLDS, Examples
from tolman.imitation.forward_model import ForwardModel
from tolman.imitation.mixture import MixtureSpec, best_spec
from tolman.imitation.policy import CandidateScore, ControlLaw, Imitation, PolicyInterface, Selection
from tolman.imitation.reading import LabelledExamples, as_points

_PREFERENCE = 0.8  # another method wins only if its error is below this share of the preferred one's
_MODES_PREFERENCE = 0.5  # the same against a mixture that has found several modes, which a regressor would average
_ROWS_TO_CHOOSE, _ROWS_TO_FIND_MODES = 10_000, 2000
_RESTARTS = 5  # of EM where there are several modes, since a poor optimum has a component between two of them

_FitExamples = Callable[[Examples], ControlLaw]
_FitDemos = Callable[[Demos], ControlLaw]


class ImitationOptions(NamedTuple):
    method: str
    estimator: Any
    components: int | None
    act: str
    stiffness: float
    seed: int


def table(given: LabelledExamples, seed: int) -> Imitation:
    """States and actions that are labels."""
    examples, states, actions = given.examples, given.states, given.actions
    assert states is not None
    rule, points = cloning.majority_table(states, actions, examples.x, examples.y), as_points(list(states))
    if points is not None and not cloning.NearestState(points, rule.choice).is_informative():
        points = None
    wrong = []
    for train, test in examples.splits():
        choice = cloning.majority_table(states, actions, train.x, train.y).choice
        guess = choice[test.x if points is None else cloning.NearestState(points, choice)(points)[test.x]]
        wrong.append(np.where(guess < 0, np.bincount(train.y).argmax(), guess) != test.y)
    interface = PolicyInterface(given.state_names, actions, nearest=points is not None)
    return _clone(rule, interface, [CandidateScore("table", np.concatenate(wrong).mean())], given, seed)


def classifier(given: LabelledExamples, options: ImitationOptions) -> Imitation:
    """Vector states, and actions that are labels."""
    fits = _clones(options, ("linear", "trees", "knn"), given.actions.size)
    law, ranking = _by_actions(fits, given.examples, options.seed)
    return _clone(law, PolicyInterface(given.state_names, given.actions), ranking, given, options.seed)


def continuous_policy(
    demos: Demos, model: ForwardModel | None, interface: PolicyInterface, options: ImitationOptions
) -> Imitation:
    """Vector states and actions."""
    examples, method, seed = _examples(demos), options.method, options.seed
    fits: dict[str, _FitExamples] = {}
    if method in ("auto", "mixture"):
        spec = functools.cache(lambda: _mixture_spec(examples, options))
        fits["mixture"] = lambda some: spec().fit(some, seed, options.act)
    if method in ("auto", "clone"):
        fits |= _clones(options, ("trees",) if method == "auto" else ("linear", "trees", "knn"))
    if method == "track":
        _require_model(model)

    paths: list[Floats] = []
    if model and (method == "track" or (model.usable if len(demos.states) > 1 else model.trusted)):
        whole: dict[str, _FitDemos] = {name: functools.partial(_on_examples, fits[name]) for name in fits}
        if method == "track" or (method == "auto" and model.excited):
            whole["track"] = functools.partial(tracking.fit, model=model, stiffness=options.stiffness)
        test = validation.RollOutTest(demos, model.plant, interface.bounds, seed)
        (law, ranking, paths), measure = _by_roll_outs(whole, test, model.trusted), validation.ROLL_OUT_ERROR
    else:
        law, ranking = _if_several_modes(fits, demos, options) or _by_actions(fits, examples, seed)
        measure = validation.ACTION_ERROR
    chosen = ranking[0].name if ranking[0].name in ("track", "mixture") else "clone"
    verdict = Selection(chosen, measure, ranking, len(demos.states), len(examples.x))
    policy = Imitation(law, interface, verdict, seed, demos.account)
    policy.demos, policy.roll_outs = demos, paths
    return policy


def _clone(
    rule: Any, interface: PolicyInterface, ranking: list[CandidateScore], given: LabelledExamples, seed: int
) -> Imitation:
    verdict = Selection("clone", validation.WRONG_SHARE, ranking, given.demonstrations, len(given.examples.x))
    return Imitation(rule, interface, verdict, seed, given.account)


def _examples(demos: Demos) -> Examples:
    return Examples.of(*demos.pairs(), list(map(len, demos.controls or [])))


def _mixture_spec(examples: Examples, options: ImitationOptions, trends: tuple[bool, ...] = (False,)) -> MixtureSpec:
    return MixtureSpec(options.components) if options.components else best_spec(examples, options.seed, trends)


def _if_several_modes(
    fits: dict[str, _FitExamples], demos: Demos, options: ImitationOptions
) -> tuple[ControlLaw, list[CandidateScore]] | None:
    """The mixture, if the demonstrations take distinct actions in the same states and no regressor is far better.

    Demonstrations that are held out whole may all go the way that is rarer in the rest, which favours the average of
    the two. So here each fold has a third of every demonstration.
    """
    if "mixture" not in fits or len(demos.states) == 1:
        return None
    thirds = [(np.arange(len(u)) * FOLDS // len(u) + k) % FOLDS for k, u in enumerate(demos.controls or [])]
    examples = _examples(demos)._replace(fold=np.concatenate(thirds))
    spec, few = _mixture_spec(examples, options, (False, True)), examples.at_most(_ROWS_TO_FIND_MODES, options.seed)
    fit = functools.partial(spec.fit, seed=options.seed, act=options.act)
    if not fit(few).has_several_modes(few.x):
        return None
    ranking = _ranked_by_actions(fits | {"mixture": fit}, examples, options.seed)
    ranking.sort(key=lambda candidate: candidate.error * (_MODES_PREFERENCE if candidate.name == "mixture" else 1))
    if ranking[0].name != "mixture":
        return None
    return fit(examples, restarts=_RESTARTS), ranking


def _on_examples(fit: _FitExamples, demos: Demos) -> ControlLaw:
    return fit(_examples(demos))


def _clones(options: ImitationOptions, usual: tuple[str, ...], classes: int = 0) -> dict[str, _FitExamples]:
    fit = functools.partial(cloning.fit, seed=options.seed, classes=classes)
    estimators = usual if options.estimator is None else [options.estimator]
    return {
        each if isinstance(each, str) else type(each).__name__: functools.partial(fit, estimator=each)
        for each in estimators
    }


def _require_model(model: ForwardModel | None) -> None:
    if model is None or model.unexplained > 0.9:
        raise ProblemError("Tracking needs dynamics, and none can be learned from these demonstrations. Give dynamics.")
    if not model.excited:
        warnings.warn(
            "The actions are a function of the state, so their effect is a guess. Give dynamics.", stacklevel=4
        )


def _by_actions(
    fits: dict[str, _FitExamples], examples: Examples, seed: int
) -> tuple[ControlLaw, list[CandidateScore]]:
    ranking = _ranked_by_actions(fits, examples, seed)
    return fits[ranking[0].name](examples), ranking


def _ranked_by_actions(fits: dict[str, _FitExamples], examples: Examples, seed: int) -> list[CandidateScore]:
    few, ranking = examples.at_most(_ROWS_TO_CHOOSE, seed), []
    for name, fit in fits.items():
        try:
            ranking.append(CandidateScore(name, validation.action_error(few, fit, seed)))
        except ProblemError:  # a fold is too small for it, though the whole may not be
            ranking.append(CandidateScore(name, np.inf))
    return sorted(ranking, key=lambda candidate: candidate.error)


def _by_roll_outs(
    fits: dict[str, _FitDemos], test: validation.RollOutTest, trusted: bool
) -> tuple[ControlLaw, list[CandidateScore], list[Floats]]:
    """Rank by whether roll-outs reach the goal, then by error. Tracking is preferred only with `trusted` dynamics.

    A mixture or a clone may be unstable, so the winner is tested again once it is fitted to all the demonstrations.
    """
    scores = {}
    for name, fit in fits.items():
        try:
            scores[name] = test.held_out(fit)
        except (ConvergenceError, ProblemError):
            scores[name] = validation.RollOutScore(np.inf, True, [])
    weight = {"track": _PREFERENCE if trusted else 1 / _PREFERENCE}
    ranking = [CandidateScore(name, score.error, score.misses_goal) for name, score in scores.items()]
    ranking.sort(key=lambda candidate: (candidate.misses_goal, candidate.error * weight.get(candidate.name, 1)))
    law = fits[ranking[0].name](test.demos)
    while len(ranking) > 1 and not ranking[1].misses_goal and test.misses_any_goal(law):
        ranking.append(ranking.pop(0)._replace(misses_goal=True))
        law = fits[ranking[0].name](test.demos)
    return law, ranking, scores[ranking[0].name].paths
