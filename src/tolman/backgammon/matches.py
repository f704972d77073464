"""Plays two players against each other."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from tolman.backgammon.board import START, Position
from tolman.backgammon.player import Player
from tolman.backgammon.position_ids import position_id, read_position
from tolman.backgammon.rules import Backgammon, Roll, list_moves, new_game, rolled
from tolman.backgammon.scoring import MoveScorer, rescore_with_look_ahead, score_moves
from tolman.core.arrays import Ints, Rng, generator, require_memory
from tolman.core.errors import ProblemError, SettingError, flag, require_function, whole
from tolman.core.files import PathLike
from tolman.core.progress import progress
from tolman.core.records import Record
from tolman.jit.compiled import hot_kernel, part
from tolman.jit.threads import in_parallel, n_threads

Engine: TypeAlias = Callable[[str, Roll], str]
"""From a position and a roll to the position after the move, as `Player.move`."""
PlayerSpec: TypeAlias = Player | Engine | PathLike

MARGIN = 0.12
"""A match looks ahead only from moves that the net puts within this many points of its best."""
_BLOCK = 50  # games that share a random stream, so that the result does not depend on the number of threads


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Match(Record):
    """The result of a match, from the first player's side.

    Attributes
    ----------
    points_per_game, lower, upper : float
        The mean score, and its 95% interval.
    wins : float
        The share of games won.
    games : int
        The number of games.
    points : ndarray
        Each game's score, from −3 to 3.
    player, opponent : str
        Their names.
    seed : int
        The seed of the dice.
    """

    player: str
    opponent: str
    seed: int
    points: Ints

    derived = ("points_per_game", "lower", "upper", "games", "wins")

    @property
    def games(self) -> int:
        return len(self.points)

    @property
    def points_per_game(self) -> float:
        return float(self.points.mean())

    @property
    def wins(self) -> float:
        return float(np.mean(self.points > 0))

    @property
    def lower(self) -> float:
        return max(self.points_per_game - self._half_width(), -3.0)

    @property
    def upper(self) -> float:
        return min(self.points_per_game + self._half_width(), 3.0)

    def _half_width(self) -> float:
        """Scores of +3 and −3 are added to the sample, so that a few equal results give no zero variance."""
        return 1.96 * float(np.append(self.points, [-3, 3]).std(ddof=1)) / math.sqrt(self.games)


def match(
    player: PlayerSpec,
    opponent: PlayerSpec = "pretrained",
    *,
    games: int = 10_000,
    look_ahead: bool = False,
    opponent_look_ahead: bool = False,
    seed: int = 0,
) -> Match:
    """Play two players against each other. They take turns to open.

    Parameters
    ----------
    player, opponent : Player, path or function
        A `Player`, a saved one's file, "pretrained", "random", or a function like `Player.move`.
    games : int
        The number of games. 10,000 give an interval of about ± 0.03 points a game.
    look_ahead, opponent_look_ahead : bool
        Let that side look one roll ahead. It must be a trained player.
    seed : int
        The seed of the dice.

    Returns
    -------
    Match
        The first player's points a game, with a 95% interval.

    Examples
    --------
    >>> from tolman import backgammon
    >>> backgammon.match("pretrained", "random", games=100).lower > 2
    True
    """
    games, seed = whole("games", games, 1), whole("seed", seed)
    require_memory(f"A match of {games:,} games", 20 * games)
    players = [resolved(player), resolved(opponent)]
    looks = [flag("look_ahead", look_ahead), flag("opponent_look_ahead", opponent_look_ahead)]
    in_python = any(map(callable, players))
    loop = inspect.unwrap(_play) if in_python else _play  # with a Python function in it, the loop runs as Python
    points = np.zeros(games, np.int8)

    def play(first: int) -> None:
        one, two = map(_match_player, players, looks)
        loop(one, two, points[first : first + _BLOCK], generator(seed, first))

    stride = _BLOCK * (1 if in_python else 4 * n_threads())
    with progress("Playing", games) as show:
        for done in range(0, games, stride):
            in_parallel(play, range(done, min(done + stride, games), _BLOCK))
            show(done + stride)
    return Match(_name(player, looks[0]), _name(opponent, looks[1]), seed, points)


class MatchPlayer(Protocol):
    def reply(self, position: Position, a: int, b: int, rng: Rng) -> Position: ...


@hot_kernel
def _play(one: MatchPlayer, two: MatchPlayer, points: Ints, rng: Rng) -> None:
    for game in range(len(points)):
        position, turn = START, 0
        while not position.points_lost():
            a, b = rolled(turn, rng)
            position = two.reply(position, a, b, rng) if (game + turn) % 2 else one.reply(position, a, b, rng)
            turn += 1
        points[game] = position.points_lost() * (1 if (game + turn) % 2 else -1)


@part
class _RandomPlayer(NamedTuple):
    game: Backgammon

    def reply(self, position: Position, a: int, b: int, rng: Rng) -> Position:
        return self.game.option(int(list_moves(self.game, position, a, b) * rng.random()))


@part
class _NetPlayer(NamedTuple):
    scorer: MoveScorer
    look_ahead: bool

    def reply(self, position: Position, a: int, b: int, rng: Rng) -> Position:
        n = score_moves(self.scorer, position, a, b)
        if self.look_ahead and n > 1:
            rescore_with_look_ahead(self.scorer, n, MARGIN)
        return self.scorer.best(n)


class _FunctionPlayer(NamedTuple):
    engine: Engine
    game: Backgammon

    def reply(self, position: Position, a: int, b: int, rng: Rng) -> Position:
        n, first = list_moves(self.game, position, a, b), int(self.game.first[0])
        if n == 1:
            return self.game.option(0)
        answer = self.engine(position_id(position), (a, b))
        if not self.game.lists((after := read_position(answer)).turned(), first, first + n):
            raise ProblemError(
                f"{_name(self.engine)} answered {a}-{b} in {position_id(position)} with {answer}, which is no legal "
                "move's result. That must have the other side on roll."
            )
        return after


def resolved(player: PlayerSpec) -> PlayerSpec:
    """The player itself, if a file or "pretrained" names one."""
    if isinstance(player, Player) or (isinstance(player, str) and player == "random"):
        return player
    if callable(player) and not isinstance(player, type):
        require_function("A player", player, "position", "roll")
        return player
    return Player.load(player)  # type: ignore[arg-type]  # it refuses anything but a file


def _match_player(player: PlayerSpec, look_ahead: bool) -> MatchPlayer:
    if isinstance(player, Player):
        return _NetPlayer(player.scorer(), look_ahead)
    if look_ahead:
        raise SettingError(f"Only a trained player can be made to look ahead, and {_name(player)} is not one.")
    return _FunctionPlayer(player, new_game()) if callable(player) else _RandomPlayer(new_game())


def _name(player: PlayerSpec, look_ahead: bool = False) -> str:
    return str(getattr(player, "__name__", player)) + " with look-ahead" * look_ahead
