"""`train`: from a simulator to a policy."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tolman.api.agents import BuiltAgent, build
from tolman.api.keeping import CheckpointWriter, DeferredTermination
from tolman.api.loading import load
from tolman.api.names import AGENTS, policy_class
from tolman.api.resuming import is_same_world, world_digests
from tolman.api.run import Run
from tolman.api.stopping import Progress, Stopping
from tolman.core import saved
from tolman.core.arrays import generator
from tolman.core.errors import FileError, ProblemError, SettingError, whole
from tolman.core.files import PathLike, refuse_other_format, require_language, require_writable
from tolman.core.formats import holds_policy_only
from tolman.core.policy import Policy
from tolman.core.progress import deferred_interrupt, progress
from tolman.core.saved import Saved
from tolman.learning.agent import Task, in_costs
from tolman.learning.custom import explained, require_world
from tolman.learning.history import History
from tolman.learning.policies import require_own_format
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, ProblemLike, discount_for, open_simulation
from tolman.problems.simulator import Simulator

DEFAULT_STEPS = 10**6
_NO_END = 2**62


class RunSpec(NamedTuple):
    discount: float
    seed: int
    time_limit: int | None
    budget: int  # the steps that the agent was told of at the start
    until: int  # the step at which this call stops
    evaluation_episodes: int | None = None


def train(
    problem: ProblemLike,
    agent: str | Callable[..., Any] = "auto",
    *,
    steps: int | None = None,
    seconds: float | None = None,
    target: float | None = None,
    callback: Callable[[Progress], object] | None = None,
    discount: float | None = None,
    seed: int | None = None,
    time_limit: int | None = None,
    resume: Run | PathLike | None = None,
    out: PathLike | None = None,
    evaluation_episodes: int | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy by interacting with a problem. Ctrl-C ends the run early and returns it.

    If the problem raises an exception, or SIGTERM or SIGHUP comes and raises `SystemExit`, the run so far is the
    exception's attribute `run`.

    Parameters
    ----------
    problem : ProblemLike
        A model, a simulator or a Gymnasium environment, or the name or file of one. "ppo", "sac" and "auto" also take
        a vector environment, all of whose copies' steps count.
    agent : str or callable
        A name from `tolman list agents`, or your own agent's function or its `file.py:name`. "auto" chooses by the
        spaces and the budget.
    steps : int, optional
        How many steps to learn for. By default a million, or the rest of a run that ended early.
    seconds : float, optional
        Stop after so much time, compiling included. Without `steps` there is no other limit, and agents that plan by
        their budget plan for a million.
    target : float, optional
        Stop once the policy's mean return is at least this, or for costs at most this.
    callback : callable, optional
        Called with a `Progress`, about 20 times a second or more. If it returns False, the run stops.
    discount : float, optional
        By default the problem's own, or else 0.99.
    seed : int, optional
        By default 0. The same seed gives the same run.
    time_limit : int, optional
        Cut episodes off after so many steps, in place of the problem's own limit.
    resume : Run or path, optional
        Go on from this run for `steps` more, exactly as if it had never stopped. It keeps its agent and settings.
    out : path, optional
        Write the run to this file every 25 seconds, and when it ends for whatever reason. A table file gets the
        finished policy alone, and until then the run is kept beside it in interrupted.tolman.
    evaluation_episodes : int, optional
        How many fresh episodes score the policy at the end, where there is no model, and as many score random play.
        By default 100 and 10, or if episodes are short, enough for about 20,000 steps. They are played when first read.
    **settings
        The agent's own, such as `alpha` or `epsilon`. `tolman list NAME` shows them.

    Returns
    -------
    Run
        The policy, its value, the learning curve, and the state that `resume` needs.

    Examples
    --------
    >>> run = tolman.train("cliff", "q-learning", steps=50_000, discount=1)
    >>> round(run.policy_value), round(run.optimal_value)
    (-13, -13)
    >>> tolman.train("cliff", resume=run, steps=1000).steps
    51000
    """
    stopping, problem = Stopping(seconds, target, callback), load(problem)
    steps = None if steps is None else whole("steps", steps, 1)
    scoring = None if evaluation_episodes is None else whole("evaluation_episodes", evaluation_episodes, 2)
    if scoring and isinstance(problem, MDP):
        raise SettingError(f"{problem.name} has a model, so its policy is scored exactly. Drop evaluation_episodes.")
    if resume is None:
        before, budget = None, steps or DEFAULT_STEPS
        discount, seed = discount_for(problem, discount), whole("seed", 0 if seed is None else seed)
        spec = RunSpec(discount, seed, time_limit, budget, budget, scoring)
    else:
        before = _state_of(resume)
        given = {"discount": discount, "seed": seed, "time_limit": time_limit}
        _require_unchanged(before, agent, {name: x for name, x in given.items() if x is not None} | settings)
        until = before["steps"] + (steps or max(before["until"] - before["steps"], 0) or DEFAULT_STEPS)
        scoring = scoring or before["evaluation_episodes"]
        spec = RunSpec(before["discount"], before["seed"], before["time_limit"], before["budget"], until, scoring)
        agent = before["agent"] if agent == "auto" else agent
        settings = _settings_from_saved(before["settings"]) | settings
    if steps is None and seconds is not None:
        spec = spec._replace(until=_NO_END)
    return run_training(spec, problem, agent, settings, before, out=out, stopping=stopping)


def run_training(
    spec: RunSpec,
    problem: Problem,
    agent: Any,
    settings: Saved,
    before: Saved | None = None,
    detailed: bool = True,
    out: PathLike | None = None,
    stopping: Stopping | None = None,
) -> Run:
    """`train`, with its arguments checked. A run that is not `detailed` keeps only what scoring needs."""
    training = Training(spec, problem, agent, settings)
    training.trainer.history.detailed = detailed
    if before is not None:
        training.restore(before)
    if detailed:
        run = _learn_and_keep(training, out, stopping or Stopping())
    else:
        training.learn(lambda: False)
        run = training.run()
    if run.interrupted and detailed:
        warnings.warn(f"Interrupted after {run.steps:,} steps. Pass the run as `resume` to go on.", stacklevel=3)
    elif reason := training.trainer.why_untrained():
        more = "seconds" if run.stopped_by == "seconds" else "steps"
        warnings.warn(f"The policy is untrained after {run.steps:,} steps: {reason}. Raise {more}.", stacklevel=3)
    return run


class Training:
    """One call of `train`: an agent in its problem, and what must be saved with it."""

    def __init__(self, spec: RunSpec, problem: Problem, agent: Any, settings: Saved) -> None:
        simulation, seed = open_simulation(problem, spec.time_limit), spec.seed
        if isinstance(problem, Simulator):
            require_world(problem.world, simulation.spaces, generator(seed))
        task = Task(simulation.spaces, spec.discount, spec.budget, generator(seed, 2), simulation.time_limit)
        if simulation.vector_env:
            task = replace(task, copies=simulation.vector_env.n)
        self.spec, self.problem, self.built = spec, problem, build(agent, task, settings)
        if task.copies > 1:
            _require_batches(self.built, spec)
        self.stopped_by: str | None = None
        self.trainer = self.built.algorithm.trainer(simulation, generator(seed))
        self.description: Saved = {
            **spec._asdict(),
            "agent": self.built.name,
            "settings": _settings_to_saved(self.built.settings),
            "world": problem.fingerprint if isinstance(problem, MDP) else problem.name,
            "world_digests": world_digests(problem),  # as the run first found it, and then as it is
            "spaces": [simulation.spaces.states.to_saved(), simulation.spaces.actions.to_saved()],
        }

    def restore(self, before: Saved) -> None:
        if before["spaces"] != self.description["spaces"]:
            name = self.problem.name
            raise ProblemError(f"The run cannot go on in {name}: it was made with other states or actions.")
        same_world = is_same_world(before, self.description, self.trainer.simulation.adapter is not None)
        state = self.trainer.rescored(before["trainer"]) if same_world else before["trainer"]
        if same_world := same_world and self.trainer.replay(state):
            self.description["world_digests"] = before.get("world_digests", [])
        else:
            warnings.warn("The problem differs from the run's own. Learning goes on, from a new episode.", stacklevel=4)
        self.trainer.restore(state, same_world)
        self.trainer.history = History.from_saved(before["history"])

    def learn(self, after_slice: Callable[[], bool]) -> None:
        """Learn until the last step, Ctrl-C, or `after_slice` returns True."""
        trainer, until = self.trainer, self.spec.until
        with (
            explained() if self.built.custom or isinstance(self.problem, Simulator) else contextlib.nullcontext(),
            trainer.algorithm.context(),
            deferred_interrupt() as interrupt,
            progress(self.built.name, None if until == _NO_END else until) as show,
        ):
            while trainer.steps < until and not interrupt.is_set():
                try:
                    trainer.advance(until - trainer.steps)
                except BaseException:
                    trainer.abandon_episode()
                    raise
                show(trainer.steps)
                if after_slice():
                    return

    def run(self) -> Run:
        """The run so far."""
        if at_first := self.description["world_digests"][:1]:
            self.description["world_digests"] = at_first + world_digests(self.problem)
        trainer = self.trainer
        state = {"steps": trainer.steps, "trainer": trainer.to_saved(), "history": trainer.history.to_saved()}
        if self.spec.until == _NO_END:  # no steps are left over for a resumed run
            state["until"] = trainer.steps
        learned = trainer.learned()
        return Run(
            agent=self.built.name,
            steps=trainer.steps,
            episodes=trainer.history.episodes,
            total_reward=trainer.total_reward,
            discount=self.spec.discount,
            seed=self.spec.seed,
            interrupted=trainer.steps < self.spec.until and not self.stopped_by,
            stopped_by=self.stopped_by,
            problem=self.problem,
            settings=self.built.settings,
            history=trainer.history,
            _state=self.description | state,
            **(in_costs(learned) if trainer.simulation.minimize else learned)._asdict(),
        )


def _require_batches(built: BuiltAgent, spec: RunSpec) -> None:
    if not built.algorithm.takes_copies:
        raise SettingError(f"{built.name} learns from one environment at a time. Give it one, or use ppo or sac.")
    if spec.time_limit is not None:
        raise SettingError("The copies in a vector environment keep their own time limit. Set it where you make them.")


def _learn_and_keep(training: Training, out: PathLike | None, stopping: Stopping) -> Run:
    """However learning ends, the run is written to `out`, and is returned or carried by the exception."""
    writes_checkpoints = _can_save(training, out)
    writer, first_step = None if out is None else CheckpointWriter(out), training.trainer.steps
    stopping.prepare(training.trainer)

    def after_slice() -> bool:
        if writer and writes_checkpoints:
            writer.write_if_due(training.run)
        training.stopped_by = stopping.reason(training.trainer, training.run)
        return training.stopped_by is not None or termination.exit is not None

    with DeferredTermination() as termination:
        failure: BaseException | None = None
        try:
            training.learn(after_slice)
        except BaseException as error:
            failure = error
        termination.stop_timer()
        run = None
        try:
            run = replace(training.run(), _target_steps=stopping.steps)
            if writer and run.steps > first_step:  # a run that did nothing must not replace an earlier one
                run = replace(run, _path=writer.write_last(run))
        except Exception as error:
            if failure is not None and run is not None:
                failure.add_note(f"The run could not be saved. {error}")
            failure = failure or error
        failure = termination.exit or failure  # raised inside the compiler, the exit can turn into another error
    if failure is None:
        assert run is not None
        return run
    if run is not None:
        vars(failure)["run"] = run  # setattr would fail on a frozen class
        where = f"in {run.path}" if run.path else "this exception's attribute `run`"
        failure.add_note(f"The run so far, of {run.steps:,} steps, is {where}.")
    raise failure


def _can_save(training: Training, out: PathLike | None) -> bool:
    """Whether a file can hold the run. An `out` that could not take the result is refused before the work starts."""
    if out is not None:
        require_writable(out)
        if not holds_policy_only(out):
            refuse_other_format(out)
        require_language(out, is_arithmetic=not training.trainer.task.spaces.states.finite)
        if not training.trainer.task.spaces.states.finite:
            require_own_format(out)
    try:
        saved.require_savable(training.description["settings"] if out is None else training.description)
    except FileError as error:
        if out is not None and not holds_policy_only(out):
            raise
        warnings.warn(f"This run will stay in memory only. {error}", stacklevel=5)
        return False
    return True


def _state_of(resume: Run | PathLike) -> Saved:
    if isinstance(resume, Run):
        return resume._state
    with saved.reading(resume) as content:
        if content["kind"] != "run":
            raise FileError(f"{resume} holds a {content['kind']}, and only a saved run can be resumed.")
        return content


def _require_unchanged(before: Saved, agent: Any, given: dict[str, Any]) -> None:
    if agent == "auto" and before["agent"] not in AGENTS:
        raise SettingError(f"The run used an agent of your own, {before['agent']}. Pass it again to resume.")
    if isinstance(agent, str) and agent not in ("auto", before["agent"]):
        raise SettingError(f"The run used {before['agent']}, and cannot go on as {agent}.")
    earlier = before | before["settings"]
    for name, value in given.items():
        if isinstance(value, int | float | str) and value != earlier.get(name, value):
            raise SettingError(f"A resumed run keeps its settings: {name} was {earlier[name]!r}, not {value!r}.")


def _settings_to_saved(settings: dict[str, Any]) -> Saved:
    """Settings as a file can hold them."""
    return {
        name: {"policy-kind": value.kind, **value.to_saved()} if isinstance(value, Policy) else value
        for name, value in settings.items()
    }


def _settings_from_saved(settings: Saved) -> dict[str, Any]:
    return {
        name: policy_class(value["policy-kind"]).from_saved(value)
        if isinstance(value, dict) and "policy-kind" in value
        else value
        for name, value in settings.items()
    }
