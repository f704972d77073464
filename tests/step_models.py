"""A small shop, for the tests of `MDP.from_step`."""

import collections

SHOP = {"states": {"stock": range(4)}, "actions": {"order": range(2)}, "shocks": {"demand": {0: 0.25, 1: 0.75}}}


Turned = collections.namedtuple("Turned", "due stock")


def by_closure(c):
    return lambda s, a, w: (s.stock, c * s.stock + (1, 2.5)[1] * a.order + 1 - a.order)
