"""TD-Gammon: a net learns backgammon from random weights, by playing itself."""

import dataclasses
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tolman.api.keeping import CHECKPOINT_SECONDS, DeferredTermination
from tolman.backgammon.critic import aligned, backgammon_net, new_critic
from tolman.backgammon.matches import PlayerSpec, match, resolved
from tolman.backgammon.player import Player, player_file
from tolman.backgammon.rules import new_game
from tolman.backgammon.selfplay.loop import learn_games
from tolman.core import saved
from tolman.core.arrays import generator
from tolman.core.errors import FileError, SettingError, number, require_function, whole
from tolman.core.files import PathLike, require_writable
from tolman.core.progress import deferred_interrupt, progress
from tolman.core.records import Record
from tolman.core.schedules import Formula

GAMES = 100_000
DEFAULTS: dict[str, Any] = {
    "encoding": "expert",
    "hidden": 80,
    "lam": 0.0,
    "alpha": None,
    "against": "pretrained",
    "seed": 0,
}

_CHECKPOINT = 100_000
_EARLY_CHECKPOINTS = (1_000, 3_000, 10_000, 30_000)
_TEST_GAMES = 1_000
_GAMES_PER_BATCH = 500


class Checkpoint(NamedTuple):
    """Points a game against the test opponent after so many games of training, with a 95% interval."""

    games: int
    points_per_game: float
    lower: float
    upper: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SelfPlayRun(Record):
    """A player, and all that is needed to train it further.

    Attributes
    ----------
    player : Player
        The net as it now stands.
    games, planned, moves : int
        The games played, the games asked for, and the moves in those played.
    interrupted : bool
        Whether it stopped short of `planned`.
    curve : tuple of Checkpoint
        At each checkpoint: `games`, and `points_per_game` against the test opponent with its `lower` and `upper` ends.
    points_per_game : float or None
        At the last checkpoint.
    seconds, games_per_second : float
        Of self-play, without the test matches.
    settings : dict
        The keywords of `train` that are in force.
    """

    player: Player
    settings: dict[str, Any]
    planned: int
    moves: int
    seconds: float
    curve: tuple[Checkpoint, ...]
    _dice: Any  # the state of the random generator

    derived = ("games", "games_per_second", "points_per_game", "interrupted")

    @property
    def games(self) -> int:
        return self.player.games

    @property
    def games_per_second(self) -> float | None:
        return self.games / self.seconds if self.seconds else None

    @property
    def points_per_game(self) -> float | None:
        return self.curve[-1].points_per_game if self.curve else None

    @property
    def interrupted(self) -> bool:
        return self.games < self.planned

    def save(self, path: PathLike) -> None:
        """Write the run to a file, which `train(resume=)` and `Player.load` open."""
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}
        saved.write(path, self.player.to_saved() | {"training": state})

    @classmethod
    def load(cls, path: PathLike) -> "SelfPlayRun":
        with saved.reading(player_file(path)) as content:
            player = Player.from_saved(content, path)
            if "training" not in content:
                raise FileError(f"{path} holds a player without its training, which therefore cannot be resumed.")
            state = content["training"]
            return cls(player, **state | {"curve": tuple(Checkpoint(*point) for point in state["curve"])})


def train(
    games: int | None = None,
    *,
    encoding: str | None = None,
    hidden: int | None = None,
    lam: float | None = None,
    alpha: Formula | None = None,
    against: PathLike | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: SelfPlayRun | PathLike | None = None,
    callback: Callable[[Checkpoint], object] | None = None,
) -> SelfPlayRun:
    """Train a player by TD(λ) and self-play. Ctrl-C stops, and returns what has been learned.

    With `resume`, a setting that is left out keeps the value that it had in that run.

    Parameters
    ----------
    games : int, optional
        The games to play, or how many more after `resume`. By default 100,000, or the rest of an interrupted run.
    encoding : {"expert", "raw"}, optional
        The net's inputs: Tesauro's 198 raw ones, or by default those with expert features added.
    hidden : int, optional
        Hidden units. By default 80.
    lam : float, optional
        The λ of TD(λ). By default 0.
    alpha : float or str, optional
        The step size, or a schedule in t, the moves so far. The default starts at 0.008 and decays.
    against : path, optional
        The opponent of the test match at each checkpoint: "pretrained" (the default), "random", a file or "none".
        Nothing is learned from these matches.
    seed : int, optional
        The seed of the first weights and the dice. By default 0.
    out : path, optional
        Where the run is saved: at each checkpoint, every 25 seconds, and when a signal ends it.
    resume : SelfPlayRun or path, optional
        A run to continue.
    callback : function, optional
        Called with each test match's `Checkpoint`.

    Returns
    -------
    SelfPlayRun
        The player and its learning curve.

    Examples
    --------
    >>> from tolman import backgammon
    >>> backgammon.train(20, hidden=8, against="none").player.games
    20
    """
    if not isinstance(against, str | os.PathLike | None):
        raise SettingError(
            f"against is saved with the run, so it is a file, pretrained, random or none, not {against!r}."
        )
    if callback is not None:
        require_function("callback", callback, "checkpoint")
    asked = {"encoding": encoding, "hidden": hidden, "lam": lam, "alpha": alpha, "against": against, "seed": seed}
    given = {name: str(value) if name == "against" else value for name, value in asked.items() if value is not None}
    run = _new_run(DEFAULTS | given) if resume is None else _resumed(resume, given)
    if games is not None or not run.interrupted:
        run = dataclasses.replace(run, planned=run.games + whole("games", GAMES if games is None else games, 1))
    if out is not None:
        require_writable(out)
        saved.require_own_name(out)
    opponent = None if run.settings["against"] == "none" else resolved(run.settings["against"])
    due = time.monotonic() + CHECKPOINT_SECONDS
    with progress("Self-play", run.planned) as show, deferred_interrupt() as stop, DeferredTermination() as ending:
        while run.interrupted and not (stop.is_set() or ending.exit):
            checkpoint = min(_next_checkpoint(run.games), run.planned)
            run = _after_games(run, min(checkpoint - run.games, _GAMES_PER_BATCH))
            show(run.games)
            if opponent and run.games == checkpoint:
                run = _evaluated(run, opponent)
            if out is not None and (run.games == checkpoint or time.monotonic() >= due):
                run.save(out)
                due = time.monotonic() + CHECKPOINT_SECONDS
            if callback and opponent and run.games == checkpoint:
                callback(run.curve[-1])
        ending.stop_timer()
        if out is not None and run.interrupted:
            run.save(out)
    if ending.exit:
        raise ending.exit
    return run


def _new_run(settings: dict[str, Any]) -> SelfPlayRun:
    shape = backgammon_net(settings["encoding"], settings["hidden"])
    hidden, seed = int(settings["hidden"]), whole("seed", settings["seed"])
    alpha = _alpha_for(settings["lam"], hidden) if settings["alpha"] is None else settings["alpha"]
    settings, rng = settings | {"hidden": hidden, "alpha": alpha, "seed": seed}, generator(seed)
    player = Player(settings["encoding"], hidden, 0, shape.initial_weights(rng))
    return SelfPlayRun(player, settings, 0, 0, 0.0, (), rng.bit_generator.state)


def _alpha_for(lam: float, hidden: int) -> str:
    """A longer trace and a wider net both move the value further in a step, and so need smaller ones."""
    scale = (1 - 0.9 * number("lam", lam, 0, 1)) * min(1, 300 / hidden)
    return f"{20_000 * scale:.0f}/(2500000+t)"


def _resumed(resume: SelfPlayRun | PathLike, given: dict[str, Any]) -> SelfPlayRun:
    run = resume if isinstance(resume, SelfPlayRun) else SelfPlayRun.load(resume)
    for name in ("encoding", "hidden", "seed"):
        if name in given and not np.array_equal(given[name], run.settings[name]):
            raise SettingError(f"The run that is resumed has {name}={run.settings[name]!r}, which cannot change.")
    if "lam" in given and run.settings["alpha"] == _alpha_for(run.settings["lam"], run.player.hidden):
        given = {"alpha": _alpha_for(given["lam"], run.player.hidden)} | given  # the default α depends on λ
    same_opponent = given.get("against", run.settings["against"]) == run.settings["against"]
    return dataclasses.replace(run, settings=run.settings | given, curve=run.curve if same_opponent else ())


def _next_checkpoint(games: int) -> int:
    return next((n for n in _EARLY_CHECKPOINTS if n > games), (games // _CHECKPOINT + 1) * _CHECKPOINT)


def _after_games(run: SelfPlayRun, games: int) -> SelfPlayRun:
    """The run after so many more games."""
    player = dataclasses.replace(run.player, games=run.games + games, weights=aligned(run.player.weights))
    critic = new_critic(player.encoding, player.hidden, player.weights, run.settings["alpha"], run.settings["lam"])
    critic.dense.v.alpha.counts[0] = run.moves
    game, rng = new_game(), generator(0)
    rng.bit_generator.state = run._dice
    learn_games(game, critic, 0.0, 0, rng)  # compile first, so that it is not timed
    began = time.perf_counter()
    moves = run.moves + learn_games(game, critic, 0.0, games, rng)
    seconds = run.seconds + time.perf_counter() - began
    return dataclasses.replace(run, player=player, moves=moves, seconds=seconds, _dice=rng.bit_generator.state)


def _evaluated(run: SelfPlayRun, opponent: PlayerSpec) -> SelfPlayRun:
    result = match(run.player, opponent, games=_TEST_GAMES, seed=run.settings["seed"])
    point = Checkpoint(run.games, result.points_per_game, result.lower, result.upper)
    return dataclasses.replace(run, curve=(*run.curve, point))
