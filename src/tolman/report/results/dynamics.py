"""Describes a learned model of dynamics."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tolman.models.dynamics import Dynamics
from tolman.models.fitting import ModelSpec
from tolman.models.free_run import FreeRun
from tolman.report.page import Page
from tolman.report.wording import counted, short, some
from tolman.report.writing import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS, _ACROSS = 24, 4
_MOST_TRACES, _MOST_POINTS = 6, 5000


def summary(model: Dynamics) -> Summary:
    steps = model.horizon // model.stride
    ahead = f"{counted(model.horizon, 'row')} ahead" + (f" (a time of {steps * model.dt:.3g})" if model.dt else "")
    headline = f'{ahead}, the model\'s held-out error is {model.error_ratio:.3g} times that of "nothing changes".'
    if model.free_run_error is not None:
        runs = f"free runs of {counted(model.free_run_rows or 0, 'row')}"
        headline += f" In {runs} it is {model.free_run_error:.3g} times the states' standard deviation."
    shares = (f"{name} {share:.2g}" for name, share in zip(model.state_names, _shares(model), strict=True))
    facts = {
        "By state": some(shares, model.layout.n, _MOST_PANELS),
        "Model": f"{_describe(model.spec)}, penalty {model.penalty:g}",
        "Step": f"{counted(model.stride, 'row')}, looking {counted(model.lags, 'step')} back{_timing(model)}",
        "Data": f"{counted(model.n_steps, 'step')}; held out by {model.held_out_by}",
    }
    if model.free_run_error is None and model.feedback:
        facts["Free runs"] = "played no part: the machine was recorded under feedback, and would stray without it"
    if model.test is not None:
        errors = (f"{name} {error:.3g}" for name, error in zip(model.state_names, model.test.rms(), strict=True))
        facts["Test RMS error"] = some(errors, model.layout.n, _MOST_PANELS)
    if model.unexcited:
        facts["Not excited"] = ", ".join(model.unexcited)
    return headline, facts


def page(model: Dynamics) -> Page:
    import polars as pl

    settings: dict[str, Any] = {"state": ", ".join(model.state_names), "control": ", ".join(model.control_names)}
    settings |= {"features": _describe(model.spec)}
    settings |= {
        name: getattr(model.spec, name) for name in ("penalty", "lags", "delay", "stride", "substeps", "gusts")
    }
    made = Page("A model of the dynamics", *summary(model), settings | {"horizon": model.horizon})
    if model.notes:
        made.heading("About the data")
        made.bullets(model.notes)
    if model.test is not None:
        made.heading("Free run on the test recordings")
        made.picture(_traces(model, model.test, 1), "The model was given the first states, and then only the controls.")
    if model.held_out_run is not None:
        made.heading("Free runs on held-out data")
        caption = "Runs end to end. Each starts from measured states, with a model that was fitted to other data."
        made.picture(_traces(model, model.held_out_run, model.stride), caption)
    made.heading("Error on held-out data")
    made.picture(_errors(model), "RMS error of roll-outs under the recorded controls, by a model fitted to other data.")
    (mine, unchanged), rounded = model.held_out.rms(), pl.col(pl.Float64).round_sig_figs(3)
    table = {"state": model.state_names, "error": mine[-1], "nothing changes": unchanged[-1], "ratio": _shares(model)}
    noise = {"noise in one step": np.sqrt(model.covariance.diagonal())}
    made.table(pl.DataFrame(table | noise).with_columns(rounded), f"After {counted(model.horizon, 'row')}.")
    if model.features in ("linear", "friction"):
        made.heading("Parameters")
        slopes = {name: list(row.values()) for name, row in model.parameters.items()}
        inputs = {"input": list(next(iter(model.parameters.values())))}
        made.table(pl.DataFrame(inputs | slopes).with_columns(rounded), "The slope of each output on each input.")
    if len(model.trials) > 1:
        made.heading("What was tried")
        rows = [(_describe(r), r.lags, r.delay, r.stride, r.penalty, error) for r, error in model.trials]
        made.table(
            pl.DataFrame(rows, ["model", "lags", "delay", "stride", "penalty", "error"], orient="row").with_columns(
                rounded
            ),
            "A richer model is taken only if it is clearly better. The same folds chose and measured the model, so "
            "its figure is a little optimistic.",
        )
    return made


def _shares(model: Dynamics) -> list[float]:
    mine, unchanged = model.held_out.rms()
    return [float(a / b) if b else 0.0 for a, b in zip(mine[-1], unchanged[-1], strict=True)]


def _describe(spec: ModelSpec) -> str:
    products = f" with {counted(len(spec.terms), 'product')}" if spec.terms else ""
    centres = f" with {spec.centres} centres" if spec.centres else ""
    kinds = {"linear": "linear", "friction": "linear with dry friction"}
    kinds |= {"polynomial": f"polynomial of degree {spec.degree}{products}"}
    kinds |= {kind: f"{kind}{centres} of bandwidth {spec.bandwidth:g}" for kind in ("radial", "local")}
    parts = [kinds[spec.features] if isinstance(spec.features, str) else "your own features"]
    if spec.gravity is not None:
        parts.append(f"a rigid body in gravity of {spec.gravity:g}")
    if spec.stops:
        parts.append(f"with hard stops at {', '.join(f'{x:g}' for x in np.ravel(spec.stops) if np.isfinite(x))}")
    if spec.shrinkage is not None:
        parts.append(f"refined on free runs with shrinkage {spec.shrinkage:g}")
    return ", ".join(parts)


def _timing(model: Dynamics) -> str:
    if model.delay < 0:
        return "; a control acts on the state of its own row"
    return f"; a dead time of {counted(model.delay, 'step')}" if model.delay else ""


def _traces(model: Dynamics, run: FreeRun, stride: int) -> "Figure":
    from tolman.report.style import GREY, figure

    names, thinned = model.state_names[:_MOST_TRACES], slice(None, None, 1 + len(run.measured) // _MOST_POINTS)
    made, axes = figure(len(names) + 1, height=2.2 + 1.4 * len(names), sharex=True)
    rows, errors = stride * np.arange(len(run.measured))[thinned], (run.simulated - run.measured)[thinned]
    for i, name in enumerate(names):
        measured = run.measured[thinned, i]
        axes[i].plot(rows, measured, color=GREY, linewidth=2.5, alpha=0.6, label="measured")
        axes[i].plot(rows, run.simulated[thinned, i], color=f"C{i}", linewidth=1, label="simulated")
        axes[i].set_ylabel(short(name, 20))
        axes[-1].plot(rows, errors[:, i], color=f"C{i}", linewidth=1)
    axes[-1].set(xlabel="row", ylabel="error")
    made.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return made


def _errors(model: Dynamics) -> "Figure":
    from tolman.report.style import GREY, figure

    names, (mine, unchanged) = model.state_names[:_MOST_PANELS], model.held_out.rms()
    across, down = min(len(names), _ACROSS), -(-len(names) // _ACROSS)
    made, axes = figure(down, across, height=0.9 + 1.6 * down, squeeze=False)
    ahead = np.arange(len(mine)) * (model.dt or model.stride)
    for i, panel in enumerate(axes.flat):
        if i < len(names):
            panel.plot(ahead, mine[:, i], label="the model")
            panel.plot(ahead, unchanged[:, i], "--", color=GREY, label="nothing changes")
            panel.set_title(short(names[i], 20))
        else:
            panel.remove()
    made.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    made.supxlabel("time ahead" if model.dt else "rows ahead", fontsize=10)
    return made
