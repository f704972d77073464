"""`self_play`: learn a two-player game of your own."""

import dataclasses
import numbers
from typing import Any

from tolman.approximation.net import net
from tolman.approximation.table import table
from tolman.approximation.traces import sparse_trace
from tolman.backgammon.selfplay.critics import TableCritic, net_critic
from tolman.backgammon.selfplay.loop import Critic, Game, best_option, learn_games
from tolman.core.arrays import Rng, generator, require_memory
from tolman.core.errors import ProblemError, number, whole
from tolman.core.progress import progress
from tolman.core.records import Record
from tolman.core.schedules import Formula
from tolman.jit.compiled import is_part
from tolman.learning.custom import explained

_GAMES_PER_BATCH = 1_000


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SelfPlayPolicy(Record):
    """What `self_play` has learned: `move(position)` plays, and `value(position)` evaluates.

    Attributes
    ----------
    game : Game
        The game that was learned.
    critic : Critic
        The table or net of values.
    games, moves : int
        The amount of training.
    """

    game: Game
    critic: Critic
    games: int
    moves: int
    _start: Any
    _rng: Rng

    def move(self, position: Any, turn: int = 1) -> Any:
        """Roll any dice, and return the position after the best move."""
        if self.game.is_over(position := self._checked(position)):
            raise ProblemError("The game is over in that position.")
        k, _ = best_option(self.game, self.critic, position, self.game.deal(position, whole("turn", turn), self._rng))
        return self.game.option(k)

    def value(self, position: Any) -> float:
        """What the side to move can expect."""
        if self.game.is_over(position := self._checked(position)):
            return self.game.payoff(position)
        return self.critic.value(position, position)

    def _checked(self, position: Any) -> Any:
        """A position is of the kind that the game's `start` gives."""
        if isinstance(self._start, numbers.Integral):
            size = getattr(self.game, "n_positions", None)
            return whole("This game's position", position, *((0, size - 1) if size else (-(2**63),)))
        if not isinstance(position, type(self._start)):
            raise ProblemError(f"A position in this game is like {self._start!r:.80}, and not {position!r:.80}.")
        return position


def self_play(
    game: Game,
    games: int = 200_000,
    *,
    hidden: int | None = None,
    alpha: Formula | None = None,
    lam: float = 0.0,
    epsilon: float = 0.4,
    seed: int = 0,
) -> SelfPlayPolicy:
    """Learn a zero-sum game of two sides by TD(λ) and self-play.

    Parameters
    ----------
    game : Game
        A part with the methods `start`, `deal`, `option`, `is_over` and `payoff`. For a table, its positions are
        numbers below its `n_positions`. For a net, it has `n_inputs` and `encode(position, x)`.
    games : int
        The games to play.
    hidden : int, optional
        Keep the values in a net with so many hidden units. By default they are kept in a table.
    alpha : float or str, optional
        The step size, or its schedule.
    lam : float
        The λ of TD(λ).
    epsilon : float
        The share of random moves.
    seed : int
        The seed of all random numbers.

    Returns
    -------
    SelfPlayPolicy
        It plays with `move(position)`.

    Examples
    --------
    >>> from tolman.backgammon.selfplay import self_play, tic_tac_toe
    >>> game = tic_tac_toe()
    >>> game.board(self_play(game, games=100).move(game.position("xx. oo. ...")))
    'xxxoo....'
    """
    hidden = None if hidden is None else whole("hidden", hidden, 1)
    needs = ["start", "deal", "option", "is_over", "payoff", *(["n_inputs", "encode"] if hidden else ["n_positions"])]
    if not is_part(game):
        raise ProblemError(f"A game must be an instance of a NamedTuple that is marked @tolman.part, not {game!r}.")
    if missing := [name for name in needs if not hasattr(game, name)]:
        raise ProblemError(f"To be learned in a {'net' if hidden else 'table'}, the game needs {', '.join(missing)}.")
    games, epsilon, rng = whole("games", games, 1), number("epsilon", epsilon, 0, 1), generator(whole("seed", seed))
    critic = _table(game, alpha, lam) if hidden is None else _net(game, hidden, alpha, lam, rng)
    moves = 0
    with progress("Self-play", games) as show, explained():
        for done in range(0, games, _GAMES_PER_BATCH):
            moves += learn_games(game, critic, epsilon, min(_GAMES_PER_BATCH, games - done), rng)
            show(done)
    return SelfPlayPolicy(game, critic, games, moves, game.start(), rng)


def _table(game: Any, alpha: Formula | None, lam: float) -> Critic:
    n = whole("n_positions", game.n_positions, 1)
    require_memory(f"A table of {n:,} positions", 40 * n)
    trace = sparse_trace(n, -number("lam", lam, 0, 1), "accumulating")
    return TableCritic(table(n, 1, "30/(30+n)" if alpha is None else alpha), trace)


def _net(game: Any, hidden: int, alpha: Formula | None, lam: float, rng: Rng) -> Critic:
    shape = net([whole("n_inputs", game.n_inputs, 1), hidden, 1])
    return net_critic(game, shape, shape.initial_weights(rng), "10000/(500000+t)" if alpha is None else alpha, lam)
