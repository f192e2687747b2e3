"""Compares tpgr, Polars and pandas at reading a large log with text ids, and rewrites the table."""

import argparse
import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import docs_writer
import reviews
import routes
from tpgr_cli import ROOT, run_tpgr

GIB = 1 << 30
FINALISTS = 2  # The number of each library's routes that run on the full file, chosen on 10% of the rows.
TIMEOUT_FACTOR = 1.1  # A route is killed after this multiple of its library's best time.


@dataclass(frozen=True, order=True)
class Measurement:
    seconds: float
    peak_bytes: int
    route: str


def measure_tpgr(log: Path) -> Measurement:
    run = run_tpgr("inspect", log)
    return Measurement(run.seconds, run.peak_bytes, "`tpgr inspect`")


def measure_route(route: str, log: Path, counts: dict[str, int], limit: float = 0) -> Measurement:
    """Returns an infinite time for a route that exceeds `limit` seconds or runs out of memory."""
    command = [sys.executable, routes.__file__, route, str(log), str(limit)]
    process = subprocess.run(command, stdout=subprocess.PIPE)
    if -process.returncode in (signal.SIGALRM, signal.SIGKILL):
        print(f"{route}: ended by {signal.Signals(-process.returncode).name}", flush=True)
        return Measurement(float("inf"), 0, route)
    process.check_returncode()
    result = json.loads(process.stdout)
    if result["counts"] != counts:
        raise SystemExit(f"{route}: found {result['counts']}, where tpgr found {counts}")
    print(f"{route}: {result['seconds']:.2f} s", flush=True)
    return Measurement(result["seconds"], result["peak_bytes"], route)


def prepare_log(directory: Path, rows: int) -> tuple[Path, dict[str, int]]:
    log = reviews.write_reviews(directory, rows, rows // 10, rows // 25)
    summary = json.loads(run_tpgr("inspect", log, "--json").output)  # Also fills the page cache.
    return log, {name: summary[name] for name in ("rows", "users", "items")}


def measure_fastest(finalists: list[str], log: Path, counts: dict[str, int]) -> Measurement:
    first, *others = finalists
    best = measure_route(first, log, counts)
    for route in others:
        best = min(
            best, measure_route(route, log, counts, TIMEOUT_FACTOR * best.seconds if best.peak_bytes else 0)
        )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument(
        "--folder", dest="directory", type=Path, default=ROOT / "build/bench", help="needs 33 bytes per row"
    )
    options = parser.parse_args()
    small_input = prepare_log(options.directory, options.rows // 10)
    finalists = {
        f"{name} {version(name)}": sorted(
            library_routes, key=lambda route: measure_route(route, *small_input)
        )[:FINALISTS]
        for name, library_routes in routes.ROUTES.items()
    }
    log, counts = prepare_log(options.directory, options.rows)
    tpgr_runs = [measure_tpgr(log)]
    best = {}
    for name, chosen in finalists.items():
        best[name] = measure_fastest(chosen, log, counts)
        tpgr_runs.append(measure_tpgr(log))
    measurements = [sorted(tpgr_runs)[len(tpgr_runs) // 2], *best.values()]

    size = "{rows:,} rows, {users:,} users, {items:,} items".format_map(counts)
    rows = [[size, "Fastest method", "Seconds", "Relative to tpgr", "Peak GiB"]]
    for name, measurement in zip(["tpgr", *best], measurements, strict=True):
        ratio = "" if name == "tpgr" else f"{measurement.seconds / measurements[0].seconds:.1f} x slower"
        rows.append(
            [
                name,
                measurement.route,
                f"{measurement.seconds:.1f}",
                ratio,
                f"{measurement.peak_bytes / GIB:.1f}",
            ]
        )
    docs_writer.replace_table("reading", rows)


if __name__ == "__main__":
    main()
