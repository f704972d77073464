"""Problems with a known practice, whose logs `improve` is scored on. The truth comes from dense linear algebra."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import poisson

from benchmarks.models import sepsis_file


class Practice(NamedTuple):
    """P and R are (state, action, next state). Entering a `final` state ends the episode."""

    P: np.ndarray
    R: np.ndarray
    start: np.ndarray
    practice: np.ndarray
    discount: float
    final: tuple = ()
    length: int = 10**6
    noise: float = 0.0
    costs: bool = False
    columns: tuple = ("episode", "time", "state", "action", "next_state", "done")

    def value(self, policy=lambda state: None):
        """Where the policy gives None, practice goes on."""
        chances, live = self.practice.copy(), np.setdiff1d(np.arange(len(self.P)), self.final)
        for s in live.tolist():
            if (a := policy(s)) is not None:
                chances[s] = np.arange(chances.shape[1]) == a
        flow = np.einsum("sa,sat->st", chances, self.P)[live][:, live]
        reward = (chances * np.einsum("sat,sat->sa", self.P, self.R)).sum(axis=1)[live]
        return self.start[live] @ np.linalg.solve(np.eye(len(live)) - self.discount * flow, reward)

    def log(self, episodes, seed):
        rng, (n_states, n_actions) = np.random.default_rng(seed), self.practice.shape
        joint = (self.practice[:, :, None] * self.P).ravel()
        possible = np.flatnonzero(joint)
        reached = joint[possible].cumsum()
        below = np.r_[0, np.cumsum(joint.reshape(n_states, -1).sum(axis=1))]
        who, s, steps = np.arange(episodes), rng.choice(n_states, episodes, p=self.start), []
        while len(who) and len(steps) < self.length:
            drawn = possible[reached.searchsorted(below[s] + rng.uniform(1e-9, 1 - 1e-9, len(s)))]
            a, s_next = np.divmod(drawn % (n_states * n_actions), n_states)
            done = np.isin(s_next, self.final)
            steps.append(np.stack([who, np.full(len(s), len(steps)), s, a, s_next, done]))
            who, s = who[~done], s_next[~done]
        steps = np.hstack(steps)
        steps = steps[:, np.argsort(steps[0], kind="stable")]
        paid = self.R[tuple(steps[2:5])] + self.noise * rng.normal(size=steps.shape[1])
        table = pl.DataFrame(dict(zip(Practice._field_defaults["columns"], steps, strict=True))).select(self.columns)
        return table.with_columns(**{"cost": -paid} if self.costs else {"reward": paid})


def sepsis():
    """ICU-Sepsis under the clinicians' policy."""
    data = np.load(sepsis_file())
    practice = data["expert_policy"] / np.maximum(data["expert_policy"].sum(axis=1, keepdims=True), 1e-300)
    return Practice(data["tx_mat"], data["r_mat"], data["d_0"], practice, 1.0, final=(713, 714, 715))


def maintenance(levels=25, length=300):
    """A panel of costs, with long episodes that are cut off and no column to say so. Practice replaces too late."""
    wear, P = np.arange(levels), np.zeros((levels, 3, levels))
    for action, after in enumerate((wear, np.maximum(wear - 4, 0), 0 * wear)):
        for more, chance in enumerate((0.5, 0.35, 0.15)):
            np.add.at(P, (wear, action, np.minimum(after + more, levels - 1)), chance)
    cost = np.array([0, 6, 14])[:, None] + (wear / 10) ** 2
    replace = 0.01 + 0.6 / (1 + np.exp((18 - wear) / 1.5))
    practice = np.column_stack([0.95 - replace, 0.05 + 0 * wear, replace])
    R, panel = np.broadcast_to(-cost, P.shape), ("episode", "time", "state", "action")
    return Practice(P, R, np.eye(levels)[0], practice, 0.98, length=length, noise=2, costs=True, columns=panel)


def shop(room=40):
    """Costs, in transitions that are cut off after 12 weeks. Practice orders erratically, so large stocks are rare."""
    stock, order, demand = np.ogrid[:room, :12, :30]
    held, P, R = np.minimum(stock + order, room - 1), np.zeros((room, 12, room)), np.zeros((room, 12, room))
    where = tuple(np.broadcast_arrays(stock, order, np.maximum(held - demand, 0)))
    chance = poisson.pmf(demand, 4) / poisson.cdf(29, 4)
    np.add.at(P, where, chance)
    np.add.at(
        R, where, -chance * (5 * (order > 0) + 0.5 * np.maximum(held - demand, 0) + 4 * np.maximum(demand - held, 0))
    )
    practice = np.exp(-abs(order - np.maximum(7 - stock / 2, 0))[..., 0] / 2)
    practice, start = practice / practice.sum(axis=1, keepdims=True), np.r_[np.full(8, 1 / 8), np.zeros(room - 8)]
    columns = ("episode", "time", "state", "action", "next_state")
    return Practice(P, R / np.maximum(P, 1e-300), start, practice, 0.9, length=12, costs=True, columns=columns)


def _random(seed, n_states, n_actions, ending):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n_states, 4 / n_states), (n_states + 2, n_actions)) * (1 - ending)
    P = np.dstack([P, np.broadcast_to([ending, 0], (*P.shape[:2], 2))])
    return rng, P, np.r_[np.full(n_states, 1 / n_states), 0, 0]


def experts(n_states=60, n_actions=5):
    """Practice is near the optimum: it takes the best action nine times in ten, and the others differ little."""
    rng, P, start = _random(1, n_states, n_actions, 0.08)
    reward, values = 0.3 * rng.normal(size=P.shape[:2]), np.zeros(len(P))
    for _ in range(300):
        q = reward + P @ values
        values[:n_states] = q.max(axis=1)[:n_states]
    practice = 0.1 / n_actions + 0.9 * (q == q.max(axis=1, keepdims=True))
    return Practice(
        P, np.broadcast_to(reward[..., None], P.shape), start, practice, 1.0, (n_states, n_states + 1), noise=1.5
    )


def shortcuts(n_states=30):
    """Every departure from practice is a little cheaper, and is worse because once in 50 times it ends in disaster."""
    _, P, start = _random(2, n_states, 3, 0.1)
    P[:, 1:] = 0.98 * P[:, :1] + 0.02 * np.eye(len(P))[-1]
    R = np.zeros(P.shape) - np.array([1.0, 0.8, 0.7])[:, None]
    R[..., -1] = -40
    practice = np.tile([0.9, 0.05, 0.05], (len(P), 1))
    return Practice(P, R, start, practice, 0.99, (n_states, n_states + 1), noise=0.3, costs=True)


def indifferent(n_states=20):
    """There is nothing to gain, and next to nothing to lose: the hardest case for the verdict. Rewards are noisy."""
    _, P, start = _random(3, n_states, 4, 0.15)
    P[:, 1:] = P[:, :1]
    R = np.zeros(P.shape) - np.array([0, 0.01, 0.01, 0.01])[:, None]
    practice = np.tile([0.7, 0.1, 0.1, 0.1], (len(P), 1))
    return Practice(P, R, start, practice, 1.0, (n_states, n_states + 1), noise=1)


def clinic(levels=200):
    """One decision. The healthier are treated more often, and do better, though the treatment harms a little."""
    health, P = np.arange(levels + 1) / levels, np.zeros((levels + 1, 2, levels + 1))
    P[..., -1] = 1
    R = np.broadcast_to((5 * health[:, None] - [0, 0.05])[..., None], P.shape)
    treated = 0.05 + 0.9 / (1 + np.exp(12 * (0.5 - health)))
    start = np.r_[np.full(levels, 1 / levels), 0]
    return Practice(P, R, start, np.c_[1 - treated, treated], 1.0, (levels,), noise=0.5)
