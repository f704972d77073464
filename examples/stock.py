"""What should a shop order each day, if it may run out on only one day in twenty?

Orders arrive two days later, and a customer who finds the shelf empty is lost. Writes the best policy as a table,
orders.csv, and a few rules that keep the same service level as a query, orders.sql.
"""

from scipy import stats

import tolman


def make_shop(mean_demand, shelf):
    def step(s, a, w):
        left = max(s.stock - w.demand, 0)
        lost = max(w.demand - s.stock, 0)
        return (left + s.due, a.order), left + 4 * lost  # the next state, and the cost

    return tolman.MDP.from_step(
        step,
        states={"stock": range(shelf + 1), "due": range(shelf + 1)},
        actions={"order": range(shelf + 1)},
        shocks={"demand": stats.poisson(mean_demand)},
        allowed=lambda s, a: s.stock + s.due + a.order <= shelf,
        measures={"stockout": lambda s, a, w: w.demand > s.stock},
        start=(0, 0),
        minimize=True,
    )


def main(mean_demand=5, shelf=29):
    shop = make_shop(mean_demand, shelf)
    cheapest = tolman.solve(shop, average=True)
    best = tolman.solve(shop, average=True, subject_to={"stockout": 0.05})
    for name, plan in ("With no limit", cheapest), ("Within the limit", best):
        print(f"{name}: costs {plan.gain:.2f} a day, and runs out on {plan.measures['stockout']:.1%} of days.")
    print(f"One point less of stockouts would cost about {best.shadow_prices['stockout'] / 100:.2f} a day more.")

    simple = tolman.explain(best, max_rules=3)
    print(f"These rules cost {simple.value:.2f}, and run out on {simple.measures['stockout']:.1%}:\n{simple.policy}")

    best.policy.save("orders.csv")
    simple.policy.save("orders.sql")
    tolman.write_report(best, "stock.html")
    return best


if __name__ == "__main__":
    main()
