"""Writes results into docs/."""

import re
from collections.abc import Sequence

from matplotlib.figure import Figure
from tpgr_cli import ROOT


def replace_table(name: str, rows: Sequence[Sequence[str]]) -> None:
    """Replaces the table after the line `<!-- name -->`. rows[0] is the header."""
    lines = ["| " + " | ".join(row) + " |\n" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|\n")
    table = "".join(lines)
    print(table, flush=True)
    page = ROOT / "docs/benchmarks.md"
    page.write_text(
        re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", lambda match: match[1] + table, page.read_text())
    )


def plot_scaling(items: Sequence[int], series: dict[str, list[float]]) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, microseconds in series.items():
        axes.loglog(items, microseconds, marker="o", label=label)
    axes.set(xlabel="Items", ylabel="Median µs on one core")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(ROOT / "docs/scaling.png", dpi=110)
