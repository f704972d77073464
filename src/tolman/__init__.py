"""Classical reinforcement learning: from a model, a simulator, a log or demonstrations to a policy.

Names are imported when they are first used, so that `import tolman` and `tolman --help` are instant. The examples in
the docstrings assume `import tolman` and `import numpy as np`.
"""

import ast
import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# The one list of public names. Type checkers and editors read it as imports, and `_public_names` as text.
if TYPE_CHECKING:
    from tolman.api.aligning import align as align
    from tolman.api.checking import check as check
    from tolman.api.controlling import fit_values as fit_values
    from tolman.api.controlling import lqr as lqr
    from tolman.api.controlling import optimize_trajectory as optimize_trajectory
    from tolman.api.controlling import receding_horizon as receding_horizon
    from tolman.api.evaluating import Evaluation as Evaluation
    from tolman.api.evaluating import evaluate as evaluate
    from tolman.api.evaluating import sample as sample
    from tolman.api.explaining import Explanation as Explanation
    from tolman.api.explaining import explain as explain
    from tolman.api.fitting import FittedQ as FittedQ
    from tolman.api.fitting import fit_q as fit_q
    from tolman.api.identifying import identify as identify
    from tolman.api.imitating import imitate as imitate
    from tolman.api.improving import improve as improve
    from tolman.api.inferring import infer_reward as infer_reward
    from tolman.api.learner import Learner as Learner
    from tolman.api.loading import load as load
    from tolman.api.loading import load_policy as load_policy
    from tolman.api.parts import inline as inline
    from tolman.api.parts import part as part
    from tolman.api.reward import InferredReward as InferredReward
    from tolman.api.run import Run as Run
    from tolman.api.solving import look_ahead as look_ahead
    from tolman.api.solving import solve as solve
    from tolman.api.steering import ClosedLoop as ClosedLoop
    from tolman.api.steering import steer as steer
    from tolman.api.stopping import Progress as Progress
    from tolman.api.training import train as train
    from tolman.api.what_if import what_if as what_if
    from tolman.control.alignment.result import Alignment as Alignment
    from tolman.control.ddp import OptimizedTrajectory as OptimizedTrajectory
    from tolman.control.fitted_values import FittedValues as FittedValues
    from tolman.control.receding import RecedingHorizon as RecedingHorizon
    from tolman.control.regulator import Regulator as Regulator
    from tolman.core.errors import ConvergenceError as ConvergenceError
    from tolman.core.errors import FileError as FileError
    from tolman.core.errors import LimitError as LimitError
    from tolman.core.errors import ProblemError as ProblemError
    from tolman.core.errors import SettingError as SettingError
    from tolman.core.errors import TolmanError as TolmanError
    from tolman.core.policy import Policy as Policy
    from tolman.core.policy import StochasticPolicy as StochasticPolicy
    from tolman.core.policy import TablePolicy as TablePolicy
    from tolman.experiments.comparison import Comparison as Comparison
    from tolman.experiments.comparison import compare as compare
    from tolman.helicopter.airshow import Airshow as Airshow
    from tolman.helicopter.airshow import airshow as airshow
    from tolman.imitation.policy import Imitation as Imitation
    from tolman.learning.approximator import Approximator as Approximator
    from tolman.models.dynamics import Dynamics as Dynamics
    from tolman.models.dynamics import load_model as load_model
    from tolman.offline.audit import Audit as Audit
    from tolman.offline.results import Assessment as Assessment
    from tolman.offline.results import Improvement as Improvement
    from tolman.planning.constrained import InfeasibleError as InfeasibleError
    from tolman.planning.criteria import Criterion as Criterion
    from tolman.planning.criteria import UnboundedError as UnboundedError
    from tolman.planning.solution import Solution as Solution
    from tolman.problems.environment import Environment as Environment
    from tolman.problems.gridworld import gridworld as gridworld
    from tolman.problems.mdp import MDP as MDP
    from tolman.problems.simulator import Simulator as Simulator
    from tolman.report.writing import write_report as write_report
    from tolman.rules.policy import RulePolicy as RulePolicy


def _public_names() -> dict[str, str]:
    """The module of each name in the list above."""
    with open(__file__, "rb") as source:  # noqa: PTH123  (pathlib is slow to import)
        listing = next(node for node in ast.parse(source.read()).body if isinstance(node, ast.If))
    return {node.names[0].name: str(node.module) for node in listing.body if isinstance(node, ast.ImportFrom)}


_MODULE_OF = _public_names()
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tolman' has no attribute {name!r}")
    from tolman.jit.collector import collector_paused

    with collector_paused():
        globals()[name] = value = getattr(importlib.import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
