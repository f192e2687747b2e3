"""Measures tpgr at scale, and rewrites the tables and the plot in docs/benchmarks.md."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import als
import docs_writer
import logs
import numpy as np
from tpgr_cli import ROOT, Timing, get_recommendations, measure_steps, run_tpgr

MIB = 1 << 20
GIB = 1 << 30
SIZES = [10_000, 100_000, 1_000_000, 10_000_000]
GENERATOR = Path(__file__).with_name("long_tail.py")


def generate_log(options: argparse.Namespace, items: int, users: int, is_ordered: bool = False) -> Path:
    path: Path = options.directory / f"tail-{items}-{users}{'-ordered' if is_ordered else ''}.tsv"
    if not path.exists():
        with open(path.with_suffix(".part"), "w") as file:
            command = [sys.executable, str(GENERATOR), f"--items={items}", f"--users={users}"]
            subprocess.run(command + ["--ordered"] * is_ordered, stdout=file, check=True)
        path.with_suffix(".part").rename(path)
    return path


def format_percentiles(timing: Timing) -> str:
    return f"{timing['p50']:,.0f} / {timing['p99']:,.0f}"


def measure_million_items(options: argparse.Namespace) -> None:
    log = generate_log(options, 1_000_000, 400_000, options.ordered)
    task = logs.Task.split(logs.read_log(log, has_timestamps=options.ordered), 2000)
    model = options.directory / "model.tpgr"
    history = logs.write_log(options.directory / "history.tsv", task.history)
    training = run_tpgr("train", logs.write_log(options.directory / "train.tsv", task.train), "-o", model)
    startup_seconds = statistics.median(run_tpgr("recommend", model).seconds for _ in range(5))
    step_timings = measure_steps(model, history)
    baseline = als.measure_als(task)

    step, filtered = step_timings["list_step"], step_timings["filtered_step"]
    scan = min(step_timings["scan"], baseline.scan, key=lambda timing: timing["p50"])
    baseline_seconds = baseline.fit_seconds + baseline.index_seconds

    def make_comparison_row(label: str, timing: Timing, name: str, baseline_timing: Timing) -> list[str]:
        ratio = f"{baseline_timing['p50'] / timing['p50']:,.1f} x faster"
        return [
            f"{label}, µs (p50 / p99)",
            format_percentiles(timing),
            f"{name}: {format_percentiles(baseline_timing)}",
            ratio,
        ]

    hnsw = f"hnswlib at recall {baseline.recall:.2f}"
    rows = [
        ["", "tpgr", "Baseline", "Ratio"],
        make_comparison_row("Step", step, hnsw, baseline.query),
        make_comparison_row("Step", step, "Scan", scan),
        make_comparison_row("Step with a 1% filter", filtered, "hnswlib, unfiltered", baseline.query),
        [
            "Training, s",
            f"{training.seconds:.0f}",
            f"ALS {baseline.fit_seconds:.0f} + index {baseline.index_seconds:.0f}",
            f"{baseline_seconds / training.seconds:.1f} x faster",
        ],
        ["Training's peak memory, GiB", f"{training.peak_bytes / GIB:.1f}", "", ""],
        ["Model file, MiB", f"{model.stat().st_size / MIB:,.0f}", "", ""],
        ["Process start to first list, s", f"{startup_seconds:.2f}", "", ""],
    ]
    docs_writer.replace_table("million-ordered" if options.ordered else "million", rows)


def measure_scaling(options: argparse.Namespace) -> None:
    model = options.directory / "model.tpgr"
    header = ["Items", "Step, µs (p50 / p99)", "With a 1% filter", "Scan", "Training, s", "µs per row"]
    rows = [[*header, "Peak GiB", "Bytes per row", "Model, GiB"]]
    series = {"tpgr": "list_step", "tpgr with a 1% filter": "filtered_step", "Scan": "scan"}
    timings = []
    for items in SIZES:
        log = generate_log(options, items, items // 5)
        training = run_tpgr("train", log, "-o", model, "--beam", "4", "--json")
        row_count = json.loads(training.output)["data"]["rows"]
        timings.append(measure_steps(model, log))
        rows.append(
            [f"{items:,}", *(format_percentiles(timings[-1][key]) for key in series.values())]
            + [f"{training.seconds:.0f}", f"{1e6 * training.seconds / row_count:.1f}"]
            + [f"{training.peak_bytes / GIB:.2f}", f"{training.peak_bytes / row_count:.0f}"]
            + [f"{model.stat().st_size / GIB:.2f}"]
        )
        docs_writer.replace_table("scaling", rows)
    docs_writer.plot_scaling(
        SIZES, {label: [timing[key]["p50"] for timing in timings] for label, key in series.items()}
    )


def measure_update(options: argparse.Namespace) -> None:
    task = logs.Task.split(logs.read_log(options.update_log), 20_000)
    catalog = np.unique(task.train[:, 1])
    is_new_item = np.isin(
        task.train[:, 1], np.random.default_rng(0).permutation(catalog)[: len(catalog) // 10]
    )
    model = options.directory / "model.tpgr"
    history = logs.write_log(options.directory / "history.tsv", task.history)
    rows = [["", "NDCG@20", "Seconds"]]
    for label, command, rows_to_learn in [
        ("Trained on every item", ["train"], task.train),
        ("Trained without a tenth of the items", ["train"], task.train[~is_new_item]),
        ("That model after `update --data`", ["update", model, "--data"], task.train[is_new_item]),
    ]:
        run = run_tpgr(*command, logs.write_log(options.directory / "part.tsv", rows_to_learn), "-o", model)
        rows.append(
            [label, f"{task.compute_ndcg(get_recommendations(model, history)):.4f}", f"{run.seconds:.1f}"]
        )
    docs_writer.replace_table("update", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["million", "scaling", "update"])
    parser.add_argument(
        "--folder", dest="directory", type=Path, default=ROOT / "build/bench", help="needs 20 GB"
    )
    parser.add_argument("--update-log", type=Path, help="integer user and item, tab-separated")
    parser.add_argument("--ordered", action="store_true", help="run `million` on a time-ordered log")
    options = parser.parse_args()
    if options.ordered and options.only != "million":
        parser.error("--ordered requires --only million")
    if options.only == "update" and not options.update_log:
        parser.error("--only update needs --update-log")
    options.directory.mkdir(parents=True, exist_ok=True)
    benchmarks = {"million": measure_million_items, "scaling": measure_scaling}
    if options.update_log:
        benchmarks["update"] = measure_update
    for name, measure in benchmarks.items():
        if options.only in (None, name):
            measure(options)


if __name__ == "__main__":
    main()
