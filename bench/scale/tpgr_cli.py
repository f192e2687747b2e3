"""Runs the built `tpgr` command, and measures its time and peak memory."""

import csv
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from logs import K

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/release"
Timing = dict[str, float]  # Mean, p50 and p99, in microseconds.


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_bytes: int
    output: str


def run_tpgr(*arguments: str | Path) -> CommandResult:
    # Uses GNU time, because a forked child's ru_maxrss includes this process's memory.
    command = ["time", "-f", "%M", BUILD / "tpgr", *arguments]
    start = time.perf_counter()
    process = subprocess.run([str(argument) for argument in command], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise SystemExit(process.stderr)
    return CommandResult(seconds, 1024 * int(process.stderr.split()[-1]), process.stdout)


def get_recommendations(model: Path, history: Path) -> dict[int, list[int]]:
    result: dict[int, list[int]] = {}
    for row in csv.DictReader(
        run_tpgr("recommend", model, "-k", str(K), "--history", history).output.split()
    ):
        result.setdefault(int(row["user"]), []).append(int(row["item"]))
    return result


def measure_steps(model: Path, log: Path) -> dict[str, Timing]:
    timings: dict[str, Timing] = json.loads(subprocess.check_output([BUILD / "bench/bench_step", model, log]))
    return timings
