"""`solve` beside QuantEcon's and Storm's best, to an error of 1e-6, with all cores open to everyone.

Run: python -m benchmarks.planning [NAME ...] [--shuffled] [--arrays] [--scale] [--components] [--ties]

Tolman's time includes building and checking its model from (s, a, P, R), and QuantEcon's includes its constructor.
Neither copies P. Storm's leaves out building its model. Each peer's settings are chosen by a trial of them all in the
same run, and a setting counts only if its values are right.
"""

import argparse
import multiprocessing
import resource
import warnings

import numpy as np

import tolman
from benchmarks import models
from benchmarks.timing import once, race, table, versions

HEADLINE = {name: getattr(models, name) for name in ("garnet", "grid", "inventory", "forest", "taxi", "sepsis")}
OTHERS = {
    "queue": models.queue,
    "tandem": models.tandem,
    "maintenance": models.maintenance,
    "maze": models.maze,
    "firm-maze": lambda: models.maze(slip=0, discount=0.999),
    "meadow": models.meadow,
    "dense": models.dense,
    "narrow-garnet": lambda: models.garnet(50_000, 3, 2, 0.999),
    "admission": models.admission,
    "engines": models.engines,
    "battery": models.battery,
    "icy-maze": lambda: models.maze(120, 100, 0.5, 0.9999),
    "impatient-maze": lambda: models.maze(250, 300, 0.1, 0.9),
    "wide-dense": lambda: models.dense(300, 50, 0.95),
    "wide-garnet": lambda: models.garnet(5000, 20, 40, 0.9999),
}
UNTUNED = {name: getattr(models, name) for name in ("savings", "fishery", "roads", "epidemic", "drone", "links")}
FAMILIES = HEADLINE | OTHERS | UNTUNED
TOL = 1e-6
COUNTS = 10**3, 10**4, 10**5, 10**6


def ours(s, a, P, R, discount):
    return tolman.solve(tolman.MDP.from_pairs(s, a, P, R, copy=False), discount=discount, tol=TOL).values


def quantecon_jobs(s, a, P, R, discount):
    from quantecon.markov import DiscreteDP

    def job(method, max_iter=10**6, **options):
        rows = P.toarray() if P.nnz > 0.3 * np.prod(P.shape) else P
        problem = R, rows, min(discount, 1 - 1e-8), s, a
        return lambda: DiscreteDP(*problem).solve(method, epsilon=2 * TOL, max_iter=max_iter, **options).v

    jobs = {f"QuantEcon MPI, k={k}": job("mpi", k=k) for k in (5, 10, 20, 50, 200)}
    return jobs | {"QuantEcon VI": job("vi"), "QuantEcon PI": job("pi", max_iter=250)}  # it cycles on ties


def storm_jobs(s, a, P, R, discount):
    """The discount is a jump to a sink. Storm takes no negative rewards, so they are shifted, or turned into costs."""
    import stormpy
    from scipy import sparse

    n, costs = P.shape[1], R.max() <= 0
    shift = 0 if costs or discount == 1 else min(R.min(), 0)
    rows = sparse.csr_array(sparse.block_array([[discount * P, np.full((len(s), 1), 1 - discount)], [None, [[1]]]]))
    rows.eliminate_zeros()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](force_dimensions=False, has_custom_row_grouping=True)
    entries, groups = rows.tocoo(), np.searchsorted(s, np.arange(n + 1))
    builder.add_next_values(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), groups.tolist())
    labels = stormpy.models.StateLabeling(n + 1)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    paid = stormpy.models.SparseRewardModel[float](optional_state_action_reward_vector=[*abs(R - shift).tolist(), 0.0])
    model = stormpy.models.SparseMdp[float](
        stormpy.models.SparseModelComponents[float](builder.build(), labels, {"": paid})
    )
    formula = stormpy.parse_properties(f"R{'min' if costs else 'max'}=? [C]")[0]

    def job(method, precision):
        environment = stormpy.Environment()
        solver = environment.solver().min_max()
        solver.relative_termination_criterion = False
        solver.method, solver.precision = (
            getattr(stormpy.environments.MinMaxMethod, method.upper()),
            stormpy.Rational(precision),
        )

        def run():
            found = np.array(stormpy.model_checking(model, formula, environment=environment).get_value_vector()[:n])
            return -found if costs else found + (shift and shift / (1 - discount))

        return run

    methods = ("value_iteration", "topological")
    return {
        f"Storm {method}, {precision:g}": job(method, precision)
        for method in methods
        for precision in (1e-6, 1e-8, 1e-10)
    }


def _trial(job, truth, results):
    timing = once(job)
    results.put(timing.wall if abs(timing.result - truth).max() <= 10 * TOL else np.inf)


def fastest(jobs, truth, patience):
    """The name of the quickest job that is right. Each runs in a child, which is stopped once it cannot win."""
    fork, times = multiprocessing.get_context("fork"), {}
    for name, job in jobs.items():
        results = fork.SimpleQueue()
        child = fork.Process(target=_trial, args=(job, truth, results))
        child.start()
        child.join(min([patience, *times.values()]) * 1.3 + 0.02)
        times[name] = np.inf if results.empty() else results.get()
        child.kill()
    return [name for name in sorted(times, key=times.get)[:3] if times[name] < 1.5 * min(times.values()) + 0.005]


def compared(name, model):
    jobs = quantecon_jobs(*model) | storm_jobs(*model)
    truth, patience = ours(*model), 10 * once(lambda: ours(*model)).wall
    while not (names := fastest(jobs, truth, patience)):
        patience *= 4
    finalists = {peer: jobs[peer] for peer in names}
    times = race({"tolman": lambda: ours(*model), **finalists}, rounds=7 if model[2].nnz > 10**4 else 200, seconds=1)
    own = times.pop("tolman")
    peer = min(times, key=lambda peer: times[peer].wall)
    milliseconds = (1e3 * seconds for timing in (own, times[peer]) for seconds in timing[:2])
    return [name, peer, *milliseconds, times[peer].wall / own.wall]


def from_arrays(n_actions, n, filled, discount):
    """Both sides are handed P as a dense (A, S, S) array. QuantEcon takes (S, A, S): a copy, or a view."""
    from quantecon.markov import DiscreteDP

    rng = np.random.default_rng(0)
    P, R = rng.random((n_actions, n, n)) * (rng.random((n_actions, n, n)) < filled), rng.random((n, n_actions))
    P /= P.sum(axis=2, keepdims=True)

    def peer(arrange, k):
        return lambda: DiscreteDP(R, arrange(P.transpose(1, 0, 2)), discount).solve("mpi", epsilon=2 * TOL, k=k)

    jobs = {(arrange, k): peer(arrange, k) for arrange in (np.ascontiguousarray, np.asarray) for k in (5, 10, 20)}
    times = race({"tolman": lambda: tolman.solve(tolman.MDP.from_arrays(P, R), discount=discount, tol=TOL), **jobs}, 9)
    own, best = times.pop("tolman").wall, min(timing.wall for timing in times.values())
    return f"{n_actions} × {n} × {n}", f"{filled:.0%}", discount, 1e3 * own, 1e3 * best, best / own


def scale():
    """Ten million states and a hundred million transitions."""
    model = models.big()
    size = sum(array.nbytes for array in (*model[:2], model[2].data, model[2].indices, model[2].indptr, model[3]))
    timing = once(lambda: ours(*model))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table(["s", "CPU s", "model, GB", "peak, GB", "ratio"], [[*timing[:2], size / 1e9, peak / 1e9, peak / size]])


def components():
    """Time against the number of strongly connected components."""
    cases = {
        "Discount 0.999": ("rewards", {"discount": 0.999}),
        "Total cost": ("costs", {"discount": 1}),
        "Total, with a free loop in each": ("free", {"discount": 1}),
        "Average, with a gain for each": ("rewards", {"average": True}),
    }

    def milliseconds(count, paying, criterion):
        mdp = tolman.MDP.from_pairs(*models.cascade(count, paying)[:4])
        return 1e3 * race({"solve": lambda: tolman.solve(mdp, **criterion)}, 3, 1)["solve"].cpu

    for name, case in cases.items():
        yield [name, *(f"{milliseconds(count, *case):,.1f}" for count in COUNTS)]


def ties():
    """Slippery lakes at a discount of 1, where most actions tie and few of them head for the goal."""
    for holes in 0.001, 0.01, 0.05:
        cells = np.where(np.random.default_rng(1).random((150, 150)) < 1 - holes, "F", "H")
        cells[0, 0], cells[-1, -1] = "S", "G"
        lake = tolman.load("FrozenLake-v1", desc=["".join(row) for row in cells])
        timing = race({"solve": lambda lake=lake: tolman.solve(lake, discount=1)}, 3, 1)["solve"]
        reached = tolman.evaluate(timing.result.policy, lake, discount=1, horizon=1800).value
        yield f"{holes:.1%}", timing.cpu, timing.result.start_value, reached


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FAMILIES))
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--arrays", action="store_true")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--components", action="store_true")
    parser.add_argument("--ties", action="store_true")
    arguments = parser.parse_args()
    if arguments.ties:
        return table(["Holes", "CPU s", "Value", "Within 1,800 steps"], ties())
    if arguments.components:
        return table(["Criterion", *(f"{count:,} components, ms" for count in COUNTS)], components())
    if arguments.scale:
        return scale()
    if arguments.arrays:
        cases = (8, 600, 1, 0.999), (50, 300, 1, 0.95), (5, 2000, 0.5, 0.99), (5, 2000, 0.01, 0.99)
        header = ["P", "Not 0", "Discount", "Tolman, ms", "QuantEcon, ms", "Ratio"]
        return table(header, (from_arrays(*case) for case in cases))
    warnings.simplefilter("ignore")
    versions("quantecon", "stormpy")
    for job in quantecon_jobs(*models.forest(50)).values():
        job()  # compiles it before any child is forked
    prepare = models.shuffled if arguments.shuffled else lambda model: model
    header = ["Problem", "Fastest peer", "Tolman, ms", "CPU ms", "Peer, ms", "CPU ms", "Ratio"]
    table(header, (compared(name, prepare(FAMILIES[name]())) for name in arguments.names))


if __name__ == "__main__":
    main()
