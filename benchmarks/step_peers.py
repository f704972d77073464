"""The same jobs as in `step_models`, done by mdpax, by JAX and by NumPy."""

import os

import numpy as np

from benchmarks.step_models import FARES, income_chain, requests

os.environ["JAX_PLATFORMS"] = "cpu"


def use_double_precision(wanted=True):
    """mdpax does this only after the problem is made. That can be quicker, but some problems then do not finish."""
    import jax

    jax.config.update("jax_enable_x64", wanted)


def perishable(life, lead_time, double=False):
    use_double_precision(double)
    from mdpax.problems.perishable_inventory.de_moor_single_product import DeMoorSingleProductPerishable
    from mdpax.solvers.value_iteration import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=life, lead_time=lead_time)
    return ValueIteration(problem=problem, gamma=0.99, epsilon=1e-4, verbose=0).solve().policy.ravel()


def platelets(most=20):
    use_double_precision()
    from mdpax.problems.perishable_inventory.mirjalili_platelet import MirjaliliPlateletPerishable
    from mdpax.solvers.periodic_value_iteration import PeriodicValueIteration

    problem = MirjaliliPlateletPerishable(max_order_quantity=most)
    settings = {"period": 7, "gamma": 0.95, "epsilon": 1e-4, "max_batch_size": 128}  # its default takes gigabytes
    return PeriodicValueIteration(problem=problem, verbose=0, **settings).solve().policy.ravel()


def two_products(most=10):
    from mdpax.problems.perishable_inventory.hendrix_two_product import HendrixTwoProductPerishable
    from mdpax.solvers.relative_value_iteration import RelativeValueIteration

    problem = HendrixTwoProductPerishable(max_order_quantity_a=most, max_order_quantity_b=most)
    return RelativeValueIteration(problem=problem, epsilon=1e-4, verbose=0).solve().policy @ np.array([most + 1, 1])


def savings(assets=1000, broadcast=False):
    """Howard's policy iteration, with each policy evaluated by BiCGSTAB.

    With `broadcast`, an expectation is a sum over an axis for the next income, and otherwise a product of matrices.
    """
    import jax
    import jax.numpy as jnp

    use_double_precision()
    grid, (income, P) = jnp.linspace(0.01, 5, assets), map(jnp.asarray, income_chain())
    cash = 1.01 * grid[:, None] + income

    @jax.jit
    def greedy(v, cash):
        c = cash[:, :, None] - grid
        future = (v * P[:, None, :]).sum(axis=2) if broadcast else P @ v.T
        return jnp.argmax(jnp.where(c > 0, -1 / c + 0.98 * future, -jnp.inf), axis=2)

    @jax.jit
    def evaluate(policy, v):
        def product(v):
            future = (v[policy] * P).sum(axis=2) if broadcast else jnp.take_along_axis(v @ P.T, policy, axis=0)
            return v - 0.98 * future

        return jax.scipy.sparse.linalg.bicgstab(product, -1 / (cash - grid[policy]), x0=v, tol=1e-10)[0]

    v, before, policy = jnp.zeros_like(cash), None, jnp.zeros(cash.shape, int)
    while before is None or (policy != before).any():
        v = evaluate(policy, v)
        before, policy = policy, greedy(v, cash)
    return policy.ravel()


def airline(seats=200, periods=5000):
    """Lee and Hersh's recursion: sell whenever the fare exceeds the value of the seat."""
    v = np.zeros(seats + 1)
    for asked in requests(periods)[::-1]:
        v[1:] += np.maximum(FARES - np.diff(v)[:, None], 0) @ asked
    return v
