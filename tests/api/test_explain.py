import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

import tolman
from benchmarks.explaining import taxi, tree_loss
from tolman.problems.problem import open_simulation
from tolman.rules.on_simulator import SimulatorRuleSearch


def shop(low=-10, high=60):
    """A fixed cost for each order and a cost for each unit short, for which an (s, S) policy is best (Scarf)."""
    stock, demand = np.arange(low, high + 1), stats.poisson(6).pmf(np.arange(25))

    def transitions(x, order):
        for d, p in enumerate(demand / demand.sum()):
            left = x + order - d
            yield p, max(left, low), 64 * (order > 0) + max(left, 0) + 9 * max(-left, 0)

    rows = [(x, a, y, p, c) for x in stock.tolist() for a in range(high - x + 1) for p, y, c in transitions(x, a)]
    return tolman.load(table_of(rows, ["stock", "action", "next_stock", "probability", "cost"]), state="stock", start=0)


def table_of(rows, names):
    return pl.DataFrame(rows, names, orient="row")


@pytest.fixture(scope="module")
def best():
    return tolman.solve(shop(), average=True)


@pytest.fixture(scope="module")
def simple(best):
    return tolman.explain(best.policy, best.mdp, max_rules=4, average=True)


def test_finds_the_s_S_policy_in_two_rules(best, simple):
    s = max(x for x in best.mdp.states if best.policy(x) > 0)
    assert str(simple.policy) == f"stock <= {s} → up to {s + best.policy(s)}\nstock > {s} → 0"
    assert [*map(simple.policy, best.mdp.states)] == [*map(best.policy, best.mdp.states)]
    assert simple.loss == 0
    assert simple.rules["share"].sum() == pytest.approx(1)
    assert simple.trade_off["loss"][0] > 1


@pytest.mark.parametrize("name", ["rules.csv", "rules.tolman"])
def test_rules_with_levels_are_read_back(best, simple, tmp_path, name):
    simple.save(tmp_path / name)
    assert [*map(tolman.load_policy(tmp_path / name), best.mdp.states)] == [*map(best.policy, best.mdp.states)]


def test_finds_naors_threshold_among_more_values_than_bins():
    fee, load = 150.0, 0.8
    simple = tolman.explain(tolman.solve("queue", average=True, fee=fee, room=900))

    def gain(n):
        p = load ** np.arange(n + 1) / (load ** np.arange(n + 1)).sum()
        return fee * (1 - p[-1]) - p @ np.arange(n + 1)

    n = max(range(1, 100), key=gain)
    assert str(simple.policy) == f"state <= {n - 1} → admit\nstate > {n - 1} → refuse"
    assert simple.value == pytest.approx(gain(n))


@pytest.mark.parametrize(
    ("make", "criterion"),
    [
        (lambda: tolman.load("lost-sales", penalty=9), {"average": True}),
        (lambda: tolman.load("perishable", issue="fifo"), {"discount": 0.99}),
        (taxi, {"discount": 0.99}),
    ],
)
def test_loses_at_most_half_of_what_a_classifier_does_and_keeps_to_allowed_actions(make, criterion):
    best = tolman.solve(make(), **criterion)
    simple, mdp = tolman.explain(best), best.mdp
    assert simple.n_rules <= 8
    assert -1e-6 <= simple.loss <= tree_loss(best, criterion) / 2 + 1e-6
    assert tolman.evaluate(simple, mdp, **criterion).value == pytest.approx(simple.value, abs=1e-5)
    for s in np.flatnonzero(mdp.acting & ~mdp.terminal):
        assert np.isfinite(best.q[s, mdp.actions.index(simple.policy(mdp.states[s]))])


def test_chooses_for_value_and_not_for_agreement():
    """The first action is best by a hair in nine states of ten, and ruinous in the tenth."""
    R = np.array([[1.0, 0.99]] * 9 + [[-100, 0.99]])
    best = tolman.solve(tolman.MDP.from_arrays(np.full((2, 10, 10), 0.1), R), average=True)
    simple = tolman.explain(best, max_rules=1)
    assert (simple.policy(0), simple.loss) == (1, pytest.approx(0.009))


def test_with_a_horizon_rules_test_the_step(tmp_path):
    best = tolman.solve("forest", horizon=6, size=5)
    simple = tolman.explain(best)
    assert simple.loss == 0
    assert tolman.evaluate(simple, best.mdp, horizon=6).value == pytest.approx(best.start_value)
    simple.save(tmp_path / "rules.csv")
    s, t = np.array(list(itertools.product(range(5), range(6)))).T
    assert tolman.load_policy(tmp_path / "rules.csv").act_on(s, t).tolist() == [*map(simple.policy, s, t)]
    with pytest.raises(tolman.SettingError, match="depend on time"):
        simple.policy(0)


def test_with_a_horizon_rules_that_do_not_need_the_step_drop_it():
    best = tolman.solve("lost-sales", horizon=5)
    simple = tolman.explain(best, max_rules=2)
    assert simple.policies[1].memoryless
    for rules, value in simple.trade_off.select("rules", "value").rows():
        assert tolman.evaluate(simple.policies[rules], best.mdp, horizon=5).value == pytest.approx(value)


@pytest.mark.parametrize(("problem", "limits"), [("queue", {"present": 1.0}), ("lost-sales", {"stockout": 0.15})])
def test_rules_keep_within_a_solutions_limits(problem, limits):
    best = tolman.solve(problem, average=True, subject_to=limits)
    simple = tolman.explain(best, max_rules=4)
    assert min(best.shadow_prices.values()) > 0
    assert all(simple.measures[name] <= most for name, most in limits.items())
    assert 0 <= simple.loss < 0.05 * best.gain


@pytest.mark.parametrize("criterion", [{"average": True}, {"discount": 0.9}, {"horizon": 6}])
def test_rules_for_a_saved_policy_keep_the_limit_that_it_was_solved_with(criterion, tmp_path):
    """A lost sale costs nothing here, so without the limit the best rule is never to order."""
    shop = tolman.MDP.from_step(
        lambda s, a, w: (max(s.stock + a.order - w.demand, 0), 3 * (a.order > 0) + 0.4 * s.stock),
        states={"stock": range(9)},
        actions={"order": range(9)},
        shocks={"demand": {0: 0.3, 1: 0.4, 3: 0.3}},
        allowed=lambda s, a: s.stock + a.order < 9,
        measures={"lost": lambda s, a, w: max(w.demand - s.stock - a.order, 0), "held": lambda s, a, w: s.stock},
        start=0,
        minimize=True,
    )
    best = tolman.solve(shop, subject_to={"lost": 0.1}, **criterion)
    best.policy.save(tmp_path / "orders.csv")
    simple = tolman.explain(tmp_path / "orders.csv", shop, max_rules=3, **criterion)
    assert simple.measures["lost"] <= 0.1 + 1e-6
    assert simple.loss >= 0
    wasteful = tolman.explain([1, 1, 1, 1, 1, 1, 1, 1, 0], shop, max_rules=1, **criterion)
    assert wasteful.value == pytest.approx(0, abs=1e-6)


def test_says_when_too_few_rules_cannot_be_allowed_everywhere():
    rows = [(s, f"to {s + k}", (s + k) % 6, 1.0, float(k)) for s in range(6) for k in (1, 2)]
    roads = tolman.load(table_of(rows, ["state", "action", "next_state", "probability", "reward"]))
    with pytest.raises(tolman.ProblemError, match="Raise max_rules"):
        tolman.explain(tolman.solve(roads), max_rules=2)
    assert tolman.explain(tolman.solve(roads), max_rules=6).loss == 0


def test_cart_pole_keeps_its_balance_in_gymnasium_itself():
    simple = tolman.explain(lambda x: int(x @ [0.1, 0.5, 10, 2] > 0), "CartPole-v1", episodes=50, steps=3_000_000)
    assert not simple.exact
    assert simple.n_rules <= 8
    assert simple.loss_lower <= simple.loss <= simple.loss_upper
    env, steps = gymnasium.make("CartPole-v1"), 0
    for seed in range(10):
        (x, _), over = env.reset(seed=seed), False
        while not over:
            x, _, failed, cut, _ = env.step(simple.policy(x))
            over, steps = failed or cut, steps + 1
    assert min(steps / 10, simple.value) >= 475


def test_the_agent_that_follows_rules_in_a_simulator_acts_as_a_call_does():
    shop = tolman.load("lost-sales")
    search = SimulatorRuleSearch(open_simulation(shop), tolman.solve(shop).policy, 0.9, 50, 4, 20_000, 0)
    rules = {"when": ["stock <= 3 and due_0 > 1", "stock + due_0 <= 14", "always"], "action": ["5", "up to 17", "0"]}
    rules |= {"position": [None, "stock + due_0", None], "amounts": [f"{shop.n_actions} from 0 by 1", None, None]}
    policy = tolman.load_policy(pl.DataFrame(rules))
    follower = search.follower(policy)
    follower = follower._replace(legal=follower.legal._replace(restricted=False))
    assert [follower.act(s, None) for s in range(shop.n_states)] == list(map(policy, shop.states))


def test_rules_with_vector_actions_are_read_back_from_a_table(tmp_path):
    simple = tolman.explain(lambda x: [1.0 if x[1] > 0 else -1.0], "MountainCarContinuous-v0", episodes=10, steps=10**5)
    assert simple.policy.act_on([[0, 0.01], [0, -0.01]]).tolist() == [(1.0,), (-1.0,)]
    simple.save(tmp_path / "rules.csv")
    assert tolman.evaluate(tmp_path / "rules.csv", "MountainCarContinuous-v0", episodes=3).mean_return > 85


def test_the_command_and_the_reports(cli, best):
    assert cli("solve queue --average -o best.csv --report best.html").status == 0
    assert "state &lt;= 4" in Path("best.html").read_text()
    done = cli("explain best.csv queue --average -o rules.sql --report rules.html --json")
    assert json.loads(done.out)["rules"][0]["when"] == "state <= 4"
    assert "Loss against the number of rules" in Path("rules.html").read_text()
    assert "CASE" in Path("rules.sql").read_text()
    assert "Rule 2" in cli("explain best.csv queue --average").out


def test_a_notebook_gets_the_summary_and_the_main_picture(simple, tmp_path):
    html = simple._repr_html_()
    assert "2 rules lose nothing" in html
    assert "stock &lt;= " in html
    assert html.count("<img") == 1
    figure = simple.plot()
    assert isinstance(figure, Figure)
    assert figure.axes[0].lines[0].get_ydata().tolist() == simple.trade_off["loss"].to_list()
    assert figure._repr_png_().startswith(b"\x89PNG")
