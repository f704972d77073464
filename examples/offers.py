"""Which customers should get a voucher, which free delivery, and which nothing?

Last season's offers were given at random. Writes the rules as a query, offers.sql, on a table called `states`.
"""

import numpy as np
import polars as pl

import tolman

OFFERS = ["nothing", "voucher", "free delivery"]


def make_log(n, seed=0):
    """Vouchers win back lapsed customers, and free delivery rural ones. On anyone else an offer is wasted."""
    rng = np.random.default_rng(seed)
    months_away, orders = rng.integers(1, 13, n), rng.poisson(4, n)
    area, offer = rng.choice(["city", "suburb", "rural"], n), rng.choice(OFFERS, n)
    lift = (offer == "voucher") * np.where(months_away > 6, 6, -4)
    lift += (offer == "free delivery") * np.where(area == "rural", 4, -3)
    return pl.DataFrame(
        {
            "months_away": months_away,
            "orders": orders,
            "area": area,
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.integers(18, 80, n)),  # often not known
            "offer": offer,
            "margin": rng.normal(10 + 2 * orders + lift, 12),
        }
    )


def main(customers=30_000):
    found = tolman.improve(
        make_log(customers),
        state=["months_away", "orders", "area", "age"],
        action="offer",
        reward="margin",
        randomized=True,
        baseline="nothing",
        max_rules=4,
    )
    print(found.policy)
    print(f"Verdict: {found.verdict}. Against no offers, on customers who were held out, the rules gain")
    print(f"{found.gain:.2f} a customer, between {found.gain_lower:.2f} and {found.gain_upper:.2f}.")

    found.policy.save("offers.sql")
    tolman.write_report(found, "offers.html")
    return found


if __name__ == "__main__":
    main()
