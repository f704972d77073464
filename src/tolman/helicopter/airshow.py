"""The airshow: from a pilot's demonstrations to flights that are better than any of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tolman.api.aligning import align
from tolman.api.identifying import identify
from tolman.control.alignment.warping import resampled, warp
from tolman.control.feedback import FeedbackPolicy
from tolman.control.tracking import track_trajectory
from tolman.core.arrays import Floats, generator
from tolman.core.errors import ConvergenceError, whole
from tolman.core.progress import progress
from tolman.core.records import Record
from tolman.core.rigid import ATTITUDE, GRAVITY, VELOCITY
from tolman.helicopter import pilot
from tolman.helicopter.flying import DT, HIGH, LOW, Flight, fly
from tolman.jit.threads import one_blas_thread
from tolman.models.dynamics import Dynamics

# The reward is minus the weighted squares of the errors in position, attitude, velocity and rates, and in the controls.
Q, R = np.repeat([10.0, 30.0, 1.0, 1.0], [3, 4, 3, 3]), np.full(4, 60.0)

TRAINING_FLIGHTS = 5  # the flights of each round that are learned from
DITHER = 0.01  # noise on their controls; under pure feedback, each control's effect could not be identified


class Round(NamedTuple):
    """Errors are RMS distances in metres, averaged over the round's flights."""

    tracking_error: float  # from the inferred trajectory, at the same moment
    error: float  # from the intended one, at the best timing
    crashes: int
    path: Floats  # the true states of its first flight


@dataclass(frozen=True, repr=False, eq=False)
class Airshow(Record):
    """What `airshow` returns. Errors are root mean square distances, in metres.

    Attributes
    ----------
    pilot_error, inferred_error, flight_error : float
        How far the demonstrations, the inferred trajectory and the last round's flights are from the trajectory that
        the pilot intended, after warping time.
    tracking_error : float
        How far the last round's flights are from the inferred trajectory at the same moment.
    first_flight_error, first_tracking_error : float
        The same in the first round.
    rounds : list
        Each round's `error`, `tracking_error` and `crashes`, and the `path` of its first flight.
    crashes : int
        In all rounds together.
    flights, seed : int
        The flights in each round, and the seed.
    demonstrations, intended, inferred : arrays of rigid-body states
    model : Dynamics
    policy : Policy
        The last round's model, and the feedback law planned on it.
    """

    flight_error: float
    first_flight_error: float
    tracking_error: float
    first_tracking_error: float
    crashes: int
    pilot_error: float
    inferred_error: float
    flights: int
    seed: int
    rounds: list[Round]
    demonstrations: list[Floats]  # their true states
    intended: Floats
    inferred: Floats
    model: Dynamics
    policy: FeedbackPolicy


def airshow(*, demonstrations: int = 12, rounds: int = 4, flights: int = 100, seed: int = 0) -> Airshow:
    """Learn a flip, a roll and a loop from a simulated pilot, fly them, and learn from the flights.

    Parameters
    ----------
    demonstrations
        How often the simulated pilot flies the show.
    rounds
        Rounds of planning, flying and fitting the model again.
    flights
        Flights in each round. Five of them are learned from, and all are scored.
    seed
        Fixes the pilot's errors, the gusts and the sensors' noise.

    Returns
    -------
    Airshow
        How far the pilot and the autonomous flights are from the intended show, with the model and the policy.

    Examples
    --------
    >>> import tolman
    >>> show = tolman.airshow(demonstrations=6, rounds=1, flights=2)
    >>> show.flight_error < show.pilot_error
    True
    """
    count, rounds = whole("demonstrations", demonstrations, 2, 200), whole("rounds", rounds, 1, 50)
    flights, seed = whole("flights", flights, 1, 10_000), whole("seed", seed)
    with one_blas_thread(), progress("Flying", rounds) as show:
        intended = pilot.intention()
        demos = [pilot.demonstrate(intended, generator(seed, 0, k)) for k in range(count)]  # 1. demonstrations
        states, controls = [demo.states for demo in demos], [demo.controls for demo in demos]
        target = align(states, controls)  # 2. the intended trajectory, which the reward is for staying near
        model, warps = _model(states, controls, lags=0), list(target.warps)  # 3. the dynamics
        if target.controls is None or any(demo.crashed for demo in demos):
            raise ConvergenceError("The simulated pilot crashed. Try another seed.")
        reference, results = (target.trajectory, target.controls), []
        for k in range(1, rounds + 1):
            plan = track_trajectory(model.stepper(), model.layout, *reference, Q, R, (LOW, HIGH))  # 4. the controller
            law, rng = plan.policy.law, generator(seed, k)
            flown = [fly(law, model.lags, DITHER * (i < TRAINING_FLIGHTS), rng) for i in range(flights)]  # 5. flights
            results.append(_evaluate(flown, target.trajectory, intended.states))
            if k < rounds:  # 6. a better model, with lags, and local to each part of the show
                states += [flight.states for flight in flown[:TRAINING_FLIGHTS]]
                controls += [flight.controls for flight in flown[:TRAINING_FLIGHTS]]
                warps += [np.arange(len(flight.states)) for flight in flown[:TRAINING_FLIGHTS]]
                model = _model(states, controls, lags=1).along(states, controls, warps)
            show(k)
    return Airshow(
        flight_error=results[-1].error,
        first_flight_error=results[0].error,
        tracking_error=results[-1].tracking_error,
        first_tracking_error=results[0].tracking_error,
        crashes=sum(each.crashes for each in results),
        pilot_error=float(np.mean([distance(demo.truth, intended.states) for demo in demos])),
        inferred_error=distance(target.trajectory, intended.states),
        flights=flights,
        seed=seed,
        rounds=results,
        demonstrations=[demo.truth for demo in demos],
        intended=intended.states[:, : model.layout.n],
        inferred=target.trajectory,
        model=model,
        policy=plan.policy,
    )


def _model(states: list[Floats], controls: list[Floats], lags: int) -> Dynamics:
    return identify(states, controls, dt=DT, rigid_body=True, gravity=GRAVITY, lags=lags, delay=0, penalty=1e-6)


def _evaluate(flown: list[Flight], inferred: Floats, intended: Floats) -> Round:
    tracking = np.mean([_rms(flight.truth - inferred[: len(flight.truth)]) for flight in flown])
    error = np.mean([distance(flight.truth, intended) for flight in flown])
    return Round(float(tracking), float(error), sum(flight.crashed for flight in flown), flown[0].truth)


def distance(path: Floats, intended: Floats) -> float:
    """The RMS error in position, once time is warped to match the two paths' positions and attitudes."""
    weights = np.repeat([1.0, 10.0], [3, 4])
    times = warp(path[:, :VELOCITY] * weights, intended[:, :VELOCITY] * weights)
    return _rms(path[:, :ATTITUDE] - resampled(intended[:, :ATTITUDE], times))


def _rms(errors: Floats) -> float:
    return float(np.sqrt((errors[:, :ATTITUDE] ** 2).sum(axis=1).mean()))
