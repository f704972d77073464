"""`explain` beside a scikit-learn tree that is fitted to the optimal actions and weighted by visits.

python -m benchmarks.explaining [losses] [large] [cart-pole]
"""

import sys
import time

import gymnasium
import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

import tolman
from tolman.rules.variables import finite_variables


def taxi():
    """Gymnasium's Taxi as a table, with the four variables that its numbers stand for."""
    env, names = gymnasium.make("Taxi-v4").unwrapped, ["row", "column", "passenger", "destination"]
    rows = [
        (*env.decode(s), a, *env.decode(s_next), p, r, done)
        for s, actions in env.P.items()
        for a, outcomes in actions.items()
        for p, s_next, r, done in outcomes
    ]
    later = [f"next_{name}" for name in names]
    table = pl.DataFrame(rows, [*names, "action", *later, "probability", "reward", "done"], orient="row")
    start = [tuple(env.decode(s)) for s in np.flatnonzero(env.initial_state_distrib).tolist()]
    return tolman.load(table, state=names, next_state=later, start=start)


def tree_loss(best, criterion):
    """Where the tree's action is not allowed, it takes the allowed one that it finds likeliest, or else the nearest."""
    mdp, choice, behaviour = best.mdp, best.policy.choice, best.behaviour
    x, acting = finite_variables(mdp.states)[1], choice >= 0
    visits = best.long_run if "average" in criterion else behaviour.discounted_visits
    tree = DecisionTreeClassifier(max_leaf_nodes=8, random_state=0).fit(x[acting], choice[acting], visits[acting])
    liking = -1e-6 * abs(np.arange(mdp.n_actions) - tree.predict(x)[:, None])
    liking[:, tree.classes_] += tree.predict_proba(x)
    taken = np.where(acting, np.where(np.isfinite(best.q), liking, -np.inf).argmax(axis=1), -1)
    return abs(
        tolman.evaluate(tolman.TablePolicy(mdp.states, mdp.actions, taken), mdp, **criterion).value - best.start_value
    )


def losses():
    average, discounted = {"average": True}, {"discount": 0.99}
    for name, mdp, criterion in [
        ("lost sales, lead time 2", tolman.load("lost-sales"), average),
        ("lost sales, lead time 3, penalty 9", tolman.load("lost-sales", lead_time=3, penalty=9), average),
        ("perishable, life 2", tolman.load("perishable"), discounted),
        ("perishable, life 3, oldest first", tolman.load("perishable", life=3, issue="fifo"), discounted),
        ("Taxi, four variables", taxi(), discounted),
        ("Taxi, numbered states", tolman.load("Taxi-v4"), discounted),
    ]:
        best, began = tolman.solve(mdp, **criterion), time.process_time()
        simple = tolman.explain(best)
        seconds, peer = time.process_time() - began, tree_loss(best, criterion)
        print(f"{name}: loss {simple.loss:.4g}, tree {peer:.4g}, ratio {simple.loss / peer:.2f}, {seconds:.1f} CPU s")


def large():
    tolman.explain(tolman.solve("lost-sales", average=True), max_rules=2)
    for name, options, criterion in [
        ("lost-sales", {"lead_time": 5}, {"average": True}),
        ("perishable", {"life": 3, "lead_time": 3, "most_ordered": 9}, {}),
    ]:
        best = tolman.solve(name, **criterion, **options)
        began, cpu = time.perf_counter(), time.process_time()
        simple = tolman.explain(best)
        seconds = f"{time.perf_counter() - began:.1f} s, {time.process_time() - cpu:.1f} CPU s"
        print(f"{name}, {best.mdp.n_states:,} states: {seconds}, loss {simple.loss / simple.original_value:.2%}")


def cart_pole():
    for seed in range(5):
        run, began = tolman.train("CartPole-v1", seed=seed), time.process_time()
        simple = tolman.explain(run, "CartPole-v1", seed=seed)
        found = f"{simple.n_rules} rules keep {simple.value:.1f} of {simple.original_value:.1f}"
        print(f"seed {seed}: {found!r}, {time.process_time() - began:.1f} CPU s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["losses", "large", "cart-pole"]:
        {"losses": losses, "large": large, "cart-pole": cart_pole}[part]()
