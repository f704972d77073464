"""Optimal control and estimation in continuous spaces.

There is one trajectory optimiser, in three layers. `riccati` solves a linear-quadratic problem, with bounds on the
controls. `ddp` repeats that along a nonlinear trajectory. For any other limit, `sqp` replaces only the backward pass of
`ddp`, by `interior_point`, each of whose Newton steps is again a pass of `riccati`.
"""
