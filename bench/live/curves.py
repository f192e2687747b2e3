"""Writes the live-learning table and chart of docs/benchmarks.md."""

from typing import Any

import docs_writer
from matplotlib.figure import Figure
from tpgr_cli import ROOT

STARTS = {"warm": "2% of the users", "cold": "Item ids alone"}
SYSTEMS = {"paced": "tpgr, paced", "unpaced": "tpgr, unpaced", "vw": "Vowpal Wabbit"}
Results = dict[str, Any]


def select_runs(results: Results, start: str) -> dict[str, Results]:
    return {name: results[key] for system, name in SYSTEMS.items() if (key := f"{system}-{start}") in results}


def format_quality(first: dict[str, float], last: dict[str, float], full: float) -> list[str]:
    gap_closed = (last["mean"] - first["mean"]) / (full - first["mean"])
    return [f"{first['mean']:.4f}", f"{last['mean']:.4f} ± {last['ci95']:.4f}", f"{gap_closed:.0%}"]


def write_table(results: Results) -> None:
    full, fixed = results["reference"]["full"]["mean"], results["reference"]["fixed_list"]
    header = [
        "Start",
        "System",
        "Decisions",
        "Per second",
        "Initial held-out reward",
        "Final held-out reward",
        "Gap closed",
    ]
    rows = [[*header, "Decisions to pass the fixed list", "Final live reward"]]
    for start, label in STARTS.items():
        for system, run in select_runs(results, start).items():
            window, first, last = run["windows"][-1], run["scores"][0], run["scores"][-1]
            passed = next((f"{score['decisions']:,}" for score in run["scores"] if score["mean"] > fixed), "")
            rows.append(
                [label, system, f"{window['decisions']:,}", f"{window['decisions'] / window['seconds']:,.0f}"]
                + format_quality(first, last, full)
                + [passed or "Never", f"{compute_final_reward(run['windows']):.4f}"]
            )
    if "in-process" in results:
        run = results["in-process"]
        first, last = run["scores"]
        speed = [f"{run['decisions']:,}", f"{run['decisions'] / run['seconds']:,.0f}"]
        rows.append([STARTS["warm"], "tpgr in Python", *speed, *format_quality(first, last, full), "", ""])
    for label, reward in [("All training users", full), ("Their fixed list", fixed)]:
        rows.append([label, "", "", "", f"{reward:.4f}", "", "", "", ""])
    docs_writer.replace_table("live", rows)


def compute_final_reward(windows: list[dict[str, float]]) -> float:
    last = windows[-max(1, len(windows) // 10) :]
    return sum(window["reward"] for window in last) / len(last)


def plot_curves(results: Results) -> None:
    figure = Figure(figsize=(9.6, 4.0), layout="constrained")
    for axes, (start, label) in zip(figure.subplots(1, 2, sharey=True), STARTS.items(), strict=True):
        axes.axhline(
            results["reference"]["full"]["mean"], color="black", ls="--", lw=1, label="Fully trained"
        )
        axes.axhline(results["reference"]["fixed_list"], color="black", ls=":", lw=1, label="Fixed list")
        for system, run in select_runs(results, start).items():
            color = f"C{list(SYSTEMS.values()).index(system)}"
            served = [window["decisions"] / 1e6 for window in run["windows"]]
            live = [window["reward"] for window in run["windows"]]
            axes.plot(served, live, color=color, alpha=0.35, lw=1, label=f"{system}, live")
            first_decisions = [score["decisions"] / 1e6 for score in run["scores"]]
            held_out = [score["mean"] for score in run["scores"]]
            axes.plot(first_decisions, held_out, ".", color=color, label=f"{system}, held out")
            if "models" in run:  # tpgr's model is constant between promotions.
                axes.step(
                    [*first_decisions, served[-1]], [*held_out, held_out[-1]], where="post", color=color
                )
        axes.set(title=label, xlabel="Millions of decisions")
        axes.grid(alpha=0.3)
    figure.axes[0].set(ylabel="Mean reward per step")
    max(figure.axes, key=lambda axes: len(axes.lines)).legend(loc="lower right", fontsize="small")
    figure.savefig(ROOT / "docs/live.png", dpi=110)
