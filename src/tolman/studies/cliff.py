"""The cliff: Sarsa against Q-learning.

Every step costs 1, and a fall costs 100 and leads back to the start. Both learners take a random step now and then.
Q-learning values each state as if it would never do so again. It finds the shortest path, along the edge, and keeps
falling off. Sarsa values what it really does, slips included. It learns a longer path, and earns more while it learns.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

import tolman
from tolman.core.arrays import Floats
from tolman.problems.builtin import grids
from tolman.report.maps import draw_states
from tolman.report.page import Page
from tolman.report.results.study import Study
from tolman.report.style import figure

AGENTS = {"sarsa": "Sarsa", "q-learning": "Q-learning"}


def run(*, runs: int = 30, steps: int = 15_000, epsilon: float = 0.1, alpha: float = 0.2, seed: int = 0) -> Study:
    cliff = grids.cliff(length=12)
    examples, returns, paths, findings = {}, {}, {}, {}
    for agent, name in AGENTS.items():
        learned = [
            tolman.train(cliff, agent, steps=steps, discount=1, epsilon=epsilon, alpha=alpha, seed=seed * runs + k)
            for k in range(runs)
        ]
        episodes = min(len(one.returns) for one in learned)
        if not episodes:
            raise tolman.TolmanError(f"{name} did not always finish an episode in {steps} steps. Give it more.")
        examples[name], returns[name] = learned[0], np.mean([one.returns[:episodes] for one in learned], axis=0)
        key = agent.replace("-", "_")
        findings[f"{key}_return_while_learning"] = returns[name][episodes // 2 :].mean()
        findings[f"{key}_greedy_path"] = path = np.median([greedy_path(one, cliff) for one in learned])
        paths[key] = f"takes {path:.0f} steps" if np.isfinite(path) else "does not yet reach the goal"
    answer = (
        "Q-learning's path {q_learning}, and Sarsa's {sarsa}. Late in learning, Q-learning earns "
        "{q_learning_return_while_learning:.0f} an episode and Sarsa {sarsa_return_while_learning:.0f}."
    ).format_map(paths | findings)
    return Study(__doc__, answer, findings, lambda page: draw(page, cliff, examples, returns))


def greedy_path(learned: tolman.Run, cliff: tolman.MDP) -> float:
    """The steps to the goal without exploring. A walk that is longer than the grid has cells goes round for ever."""
    cost = -tolman.evaluate(learned.policy, cliff, discount=1, horizon=cliff.n_states).value
    return cost if cost < cliff.n_states else np.inf


def draw(page: Page, cliff: tolman.MDP, examples: dict[str, tolman.Run], returns: dict[str, Floats]) -> None:
    picture, ax = figure()
    for name, earned in returns.items():
        ax.plot(np.arange(len(earned)) + 1, uniform_filter1d(earned, 15, mode="nearest"), label=name)
    ax.set(xlabel="episode", ylabel="return", ylim=(-120, 0))
    ax.legend(loc="lower right", ncols=2)
    page.picture(picture, "What each earns while it explores, averaged over the runs and over 15 episodes.")
    for name, example in examples.items():
        assert example.q is not None
        values = np.where(cliff.terminal, 0, example.q.max(axis=1))
        picture = draw_states(cliff.states, values, cliff.grid, np.where(cliff.terminal, -1, example.q.argmax(axis=1)))
        page.picture(picture, f"{name}'s values and greedy actions after its first run. The dark cells are the cliff.")
