"""When should a battery buy and sell, if prices follow the time of day and stray from it?

Learns from a simulator, and writes battery.c, a controller that needs only a C compiler.
"""

import gymnasium
import numpy as np

import tolman


class Battery(gymnasium.Env):
    """Two days, by the hour. It holds 4 MWh, moves 1 MWh an hour, and loses a tenth of what it sells."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)  # the hour, the charge and the price
    action_space = gymnasium.spaces.Discrete(3)  # sell, hold, buy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.charge, self.surprise = 0, 0, 0.0
        return self.observe(), {}

    def observe(self):
        self.price = 50 - 20 * np.sin(2 * np.pi * self.hour / 24) + self.surprise
        return np.array([self.hour % 24, self.charge, self.price])

    def step(self, action):
        bought = min(max(action - 1, -self.charge), 4 - self.charge)
        profit = -bought * self.price * (0.9 if bought < 0 else 1)
        self.hour, self.charge = self.hour + 1, self.charge + bought
        self.surprise = 0.5 * self.surprise + self.np_random.normal(0, 15)
        return self.observe(), profit, False, self.hour == 48, {}


def by_the_clock(observation):
    """Buy in the four hours that are cheapest on average, and sell in the four most expensive."""
    return 2 if 4 <= observation[0] < 8 else 0 if 16 <= observation[0] < 20 else 1


def main(steps=300_000):
    run = tolman.train(Battery(), "ppo", steps=steps)
    profits = {}
    for name, policy in ("By the clock", by_the_clock), ("Learned", run.policy):
        score = tolman.evaluate(policy, Battery(), discount=1, episodes=200, seed=1)
        print(f"{name}: {score.value:.0f} in two days, between {score.lower:.0f} and {score.upper:.0f}.")
        profits[name] = score.value

    run.policy.save("battery.c")
    return profits


if __name__ == "__main__":
    main()
