"""Random models, and answers to them that share no code with the planner."""

import numpy as np
from scipy.optimize import linprog

import tolman


def random_model(seed, scale=1.0, *, signs=(-2, -1, 0, 0, 1, 2), terminals=True):
    """With ties, unavailable actions, self-loops and terminal states. Unscaled, all numbers are exact in binary."""
    rng = np.random.default_rng(seed)
    n, n_actions = rng.integers(2, 14), rng.integers(1, 5)
    P, R = np.zeros((n_actions, n, n)), rng.choice(signs, (n, n_actions)).astype(float)
    for a, s in np.ndindex(n_actions, n):
        np.add.at(P[a, s], rng.choice(rng.integers(n, size=rng.integers(1, 4)), 8), 1 / 8)
        if a and rng.random() < 0.2:
            P[a, s], R[s, a] = (P[0, s], R[s, 0]) if rng.random() < 0.5 else (np.eye(n)[s], R[s, a])
    R[:, 1:][rng.random((n, n_actions - 1)) < 0.25] = -np.inf
    R[1 : 1 + rng.integers(3) * terminals] = -np.inf
    s, a = np.nonzero(-np.inf < R)  # a state with no row is terminal
    return tolman.MDP.from_pairs(s, a, P[a, s], R[s, a] * scale, actions=range(n_actions))


def uniform_weights(mdp):
    return 1 / np.diff(mdp.first_pair)[mdp.state]


def _parts(mdp):
    return mdp.P.toarray(), np.eye(mdp.n_states)[mdp.state], [(0, 0) if t else (None, None) for t in mdp.terminal]


def programme(mdp, discount, sign=1, floor=None):
    """The least V with V ≥ R + γPV, and V ≥ floor."""
    P, own, bounds = _parts(mdp)
    bounds = bounds if floor is None else [(0, 0) if t else (f, None) for t, f in zip(mdp.terminal, floor, strict=True)]
    found = linprog(np.ones(mdp.n_states), discount * P - own, -sign * mdp.reward, bounds=bounds)
    return None if found.x is None else sign * found.x


def may_idle(mdp):
    """The states from which some policy earns exactly 0 at every step, for ever."""
    P, idle = mdp.P.toarray(), np.ones(mdp.n_states, bool)
    for _ in range(mdp.n_states):
        idle = np.isin(np.arange(mdp.n_states), mdp.state[(mdp.reward == 0) & (P @ ~idle == 0)]) | mdp.terminal
    return idle


def gains(mdp, sign=1):
    """The multichain programme: the least g with g ≥ Pg and g + h ≥ R + Ph."""
    P, own, bounds = _parts(mdp)
    A = np.block([[P - own, 0 * P], [-own, P - own]])
    b = np.r_[0 * mdp.reward, -sign * mdp.reward]
    return sign * linprog(np.repeat([1, 0], mdp.n_states), A, b, bounds=bounds * 2).x[: mdp.n_states]


def chain(mdp, choice):
    taken = mdp.action == choice[mdp.state]
    own = np.eye(mdp.n_states)[mdp.state[taken]].T
    return own @ mdp.P.toarray()[taken], own @ mdp.reward[taken]


def summed(P, r):
    """Σ Pᵗ r over 2⁴⁰ steps, by repeated squaring."""
    for _ in range(40):
        P, r = P @ P, r + P @ r
    return r


def long_run_mean(P, r):
    P = (P + np.eye(len(P))) / 2
    for _ in range(20):
        P = P @ P
    return P @ r


def pairs_of(best):
    """The pair that each state chooses, or -1 if it has none."""
    mdp, pair = best.mdp, np.full(best.mdp.n_states, -1)
    chosen = mdp.action == best.policy.choice[mdp.state]
    pair[mdp.state[chosen]] = np.flatnonzero(chosen)
    return pair
