import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from tolman.cli import options
from tolman.cli.output import finish, prepare, print_json
from tolman.core.files import unused_name
from tolman.core.parsing import literal

if TYPE_CHECKING:
    from tolman.backgammon.training import Checkpoint

Who = Annotated[str, Option(help="A saved player.")]
LookAhead = Annotated[bool, Option("--look-ahead", help="Average over the other side's next roll and best reply.")]


def train(
    games: Annotated[int | None, options.Count("How many games to play, or how many more. By default 100,000.")] = None,
    encoding: Annotated[str | None, Option(help="raw (198 inputs), or expert, the default.")] = None,
    hidden: Annotated[int | None, options.Count("Hidden units. By default 80.")] = None,
    lam: Annotated[float | None, Option("--lam", "--lambda", help="The λ of TD(λ). By default 0.")] = None,
    alpha: Annotated[str | None, Option(help="The step size: a number, or a schedule in t, the moves so far.")] = None,
    against: Annotated[
        str | None, Option(help="The opponent in each checkpoint's test match: pretrained, random, a file or none.")
    ] = None,
    seed: options.OptionalSeed = None,
    resume: Annotated[
        str | None, Option(help="Go on from pretrained or a file, and by default save to that file.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where checkpoints go. By default a new file, player.tolman.")
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Learn from random weights by self-play. Ctrl-C stops and keeps the run."""
    from tolman import backgammon

    continued = Path(resume) if resume and resume != "pretrained" else None
    output = output or continued or unused_name("player.tolman")
    prepare(output, report, inputs=[against, continued if continued != output else None])
    run = backgammon.train(
        games,
        encoding=encoding,
        hidden=hidden,
        lam=lam,
        alpha=alpha and literal(alpha),
        against=against,
        seed=seed,
        out=output,
        resume=resume,
        callback=_announce,
    )
    finish(run, as_json, output, report, save=lambda _: None, extra=run.settings)
    if run.interrupted:
        print(
            f"Stopped after {run.games:,} games. To go on: tolman backgammon train --resume {output}", file=sys.stderr
        )
        raise Exit(130)


def _announce(checkpoint: "Checkpoint") -> None:
    if sys.stderr.isatty():
        print(f"{checkpoint.games:>11,} games: {checkpoint.points_per_game:+.2f} points a game", file=sys.stderr)


def match(
    player: Annotated[str, Argument(help="A saved player, pretrained or random.")] = "pretrained",
    opponent: Annotated[str | None, Argument(help="By default pretrained, or random if that is the player.")] = None,
    games: Annotated[int, options.Count("How many games. By default 10,000.")] = 10_000,
    look_ahead: LookAhead = False,
    opponent_look_ahead: Annotated[bool, Option("--opponent-look-ahead", help="The same for the opponent.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Play two players against each other, and give the first one's points a game."""
    from tolman import backgammon

    opponent = opponent or ("random" if player == "pretrained" else "pretrained")
    prepare(None, report, inputs=[player, opponent])
    result = backgammon.match(
        player, opponent, games=games, look_ahead=look_ahead, opponent_look_ahead=opponent_look_ahead, seed=seed
    )
    finish(result, as_json, report=report)


def hint(
    position: Annotated[str, Argument(help="A GNU Position ID. The opening is 4HPwATDgc/ABMA.", show_default=False)],
    roll: Annotated[list[str], Argument(help="Two dice, as in 3-1, 31 or 3 1.", show_default=False)],
    player: Who = "pretrained",
    look_ahead: LookAhead = False,
    top: Annotated[int, Option(min=1, help="How many moves to show. --json lists them all.")] = 10,
    as_json: options.Json = False,
) -> None:
    """Rank the moves for a position and a roll, by the points that each can expect."""
    from tolman.backgammon import Move, Player
    from tolman.backgammon.position_ids import read_position, read_roll
    from tolman.cli.backgammon_table import show_board, show_moves

    dice = read_roll(" ".join(roll))
    ranked = Player.load(player).hint(position, dice, look_ahead=look_ahead)
    if as_json:
        best = ranked[0]._asdict() if ranked else dict.fromkeys(Move._fields)
        print_json(best | {"moves": [move._asdict() for move in ranked]})
        return
    show_board(read_position(position), (f"to play {dice[0]}-{dice[1]}", "waiting"))
    if not ranked:
        print("X cannot move.")
        return
    show_moves(ranked[:top])
    if len(ranked) > top:
        print(f"     and {len(ranked) - top} more")


def play(
    player: Who = "pretrained",
    position: Annotated[str | None, Option(help="Start from this GNU Position ID, with you on roll.")] = None,
    look_ahead: Annotated[bool, Option(help="Let the player look one roll ahead.")] = True,
    seed: Annotated[
        int | None, Option(min=0, help="The same seed gives the same dice. By default they are new.")
    ] = None,
) -> None:
    """Play a game in the terminal."""
    from tolman.backgammon import OPENING, Player
    from tolman.backgammon.position_ids import read_unfinished
    from tolman.cli.backgammon_table import play_game
    from tolman.core.arrays import generator

    dice = generator(secrets.randbits(63) if seed is None else seed)
    play_game(Player.load(player), read_unfinished(position or OPENING), position is None, look_ahead, dice)
