"""Times every command, call and route on a small and a large input, and rewrites their table."""

import argparse
import tempfile
import warnings
from pathlib import Path

import commands
import docs_writer
import http_routes
import library
import reviews
from inputs import Inputs, Times
from tpgr_cli import ROOT

INTERFACES = ["command", "Python", "C++", "HTTP"]
LABELS = {
    "inspect": "`inspect` a log",
    "frame": "The same, as a pandas frame",
    "parquet": "The same, as Parquet",
    "train": "`train --items`, and save",
    "save": "Save; `GET /v1/model/file`",
    "first": "Load, and a first top 10; `POST /v1/model/reload`",
    "info": "`inspect` a model; `GET /v1/model`",
    "new": "Top 10 for a new user",
    "recommend": "Top 10 later in a session",
    "history": "Top 10 from a history of 20",
    "where": "The same, with a `--where` that 5% of items match",
    "filter": "Prepare that filter",
    "batch": "Top 10 for a batch of users",
    "feedback": "Feedback",
    "evaluate": "`eval --users 2000`",
    "estimate": "`eval --log`",
    "add": "`update --add`, and save",
    "remove": "`update --remove`, and save",
    "data": "`update --data`, and save",
    "learn": "`update --log`, and save",
    "export": "`log`",
    "tree": "`tree --json`",
    "play": "`play`, 32 answers",
    "compare": "`compare`, four baselines",
    "demo": "`demo`",
    "event": "`POST /v1/events`",
    "session": "`GET /v1/sessions/ID`",
    "erase": "`DELETE /v1/sessions/ID`",
    "hide": "`PUT`, `DELETE /v1/hidden/ID`",
    "rollback": "`POST /v1/model/rollback`",
} | {label: f"`GET {route}`" for label, route in http_routes.PLAIN_ROUTES.items() if label != "info"}


def measure_interfaces(log: Path, directory: Path, decisions: int, small: bool) -> list[Times]:
    """Returns one result for each of INTERFACES."""
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        inputs = Inputs(log, Path(scratch), decisions)
        command = commands.time_training(inputs)
        http = http_routes.time_routes(inputs)
        command |= commands.time_queries(inputs)
        python, cpp = library.time_python_and_cpp(inputs)
        python |= library.time_python_calls(inputs)
        if small:
            command |= commands.time_small_only(inputs)
            python |= library.time_small_only(inputs)
    return [command, python, cpp, http]


def format_duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    small_log = ROOT / "build/data/user_artists.dat"
    parser.add_argument("--small", type=Path, default=small_log, help="user, item and value, with a header")
    parser.add_argument("--rows", type=int, default=10_000_000, help="row count of the large log")
    parser.add_argument(
        "--folder", dest="directory", type=Path, default=ROOT / "build/bench", help="not a tmpfs"
    )
    options = parser.parse_args()
    if not options.small.is_file():
        parser.error(f"{options.small} does not exist; docs/benchmarks.md says where to download Last.fm")
    warnings.simplefilter("ignore")
    large = reviews.write_reviews(options.directory, options.rows, options.rows // 50, options.rows // 50)
    columns = measure_interfaces(options.small, options.directory, 1000, small=True)
    columns += measure_interfaces(large, options.directory, max(1000, options.rows // 1000), small=False)

    rows = [["", *(f"{size}, {name}" for size in ("Small", "Large") for name in INTERFACES)]]
    for call, label in LABELS.items():
        rows.append([label, *(format_duration(times[call]) if call in times else "" for times in columns)])
    docs_writer.replace_table("timings", rows)


if __name__ == "__main__":
    main()
