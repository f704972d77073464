"""Users' own parts."""

from typing import NamedTuple

import numpy as np
import pytest

import tolman


@tolman.part
class Corridor(NamedTuple):
    length: int

    def reset(self, rng):
        return 0

    def step(self, s, a, rng):
        s = s + 1 if a == 1 else max(s - 1, 0)
        return s, -1, s == self.length


@tolman.part
class Averager(NamedTuple):
    q: np.ndarray
    value: float  # the name of another part's method
    offset: int

    def begin(self, s, rng):
        pass

    def act(self, s, rng):
        return int(rng.random() * self.q.shape[1]) + self.offset

    def observe(self, s, a, r, s_next, terminated, rng):
        self.q[s, a] += self.value * (r - self.q[s, a])

    def action_values(self):
        return self.q


def averager(task, *, offset=0, rows=None):
    return Averager(np.zeros((rows or task.n_states, task.n_actions)), 1.0, offset)


def test_a_users_world_is_checked_learned_and_scored():
    corridor = tolman.Simulator(Corridor(5), states=5, actions=["left", "right"], discount=1)
    assert "repeats" in tolman.check(corridor)
    run = tolman.train(corridor, "q-learning", steps=10_000)
    assert (run.policy(2), run.policy_value) == ("right", -5)


def test_a_users_agent_learns_and_its_slips_are_errors():
    assert "compiles" in tolman.check(averager, "forest")
    assert tolman.train("forest", averager, steps=5000).q.tolist() == [[0, 0], [0, 1], [4, 2]]
    with pytest.raises(ValueError, match=r"chose action .*not available"):
        tolman.check(averager)
    with pytest.raises(ValueError, match=r"chose action .*not available"):
        tolman.train("forest", averager, offset=10**9)
    with pytest.raises(ValueError, match="outside one of its arrays"):
        tolman.train("forest", averager, rows=1)


def world(step, reset=lambda self, rng: 0, size=3):
    cls = tolman.part(type("World", (NamedTuple("World", [("size", int)]),), {"step": step, "reset": reset}))
    return tolman.Simulator(cls(size), states=3, actions=2)


def test_a_class_that_is_defined_again_runs_its_new_code():
    for paid in (1.0, 2.0):
        problem = world(paying(paid))
        assert tolman.train(problem, "td", steps=1).total_reward == paid


def paying(amount):
    return lambda self, s, a, rng: (0, amount, True)


def allocates(self, s, a, rng):
    return 0, np.zeros(3).sum(), True


def misspells(self, s, a, rng):
    return 0, self.sise if a else 0, True


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (world(lambda self, s, a: (0, 0, True)), r"needs a method step\(self, s, a, rng\)"),
        (world(lambda self, s, a, rng: (0, 0)), "must return"),
        (world(paying(0), lambda self, rng: 0.0), "reset must return"),
        (world(paying(0), size=[1, 2]), "field size is a list"),
        (world(lambda self, s, a, rng: (s + 1, 0, False)), "step in state 2.*gave state 3"),
        (world(allocates), r"(?s)test_checking.py, line \d+: return 0, np.zeros.*cannot make"),
        (world(misspells), r"(?s)Unknown attribute 'sise'.*test_checking.py, line"),
    ],
)
def test_the_checker_explains_a_faulty_world(problem, message):
    with pytest.raises(ValueError, match=message):
        tolman.check(problem)


def test_a_function_that_takes_more_than_a_task_is_no_agent():
    for call in (tolman.check, lambda agent: tolman.train("chain", agent)):
        with pytest.raises(ValueError, match="is no agent"):
            call(lambda x, u, t: 0.0)
