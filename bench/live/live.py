"""Measures learning from live traffic, and rewrites its table and chart in docs/benchmarks.md."""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

import curves
import in_process
import service
import vowpal_wabbit
from tpgr_cli import ROOT, run_tpgr
from traffic import STEPS, Users, group_rewards, write_ratings

PARTS = [
    "reference",
    *(f"{system}-{start}" for system in curves.SYSTEMS for start in curves.STARTS),
    "in-process",
]
# Two million decisions take at most about a minute, so the intervals are short. Tuned on fold 1.
SERVE = "--learn --learn-duty 1 --learn-every 1 --learn-batch 40000 --wait 0.1 --explore 0.35 --threads 1"


def evaluate_model(model: Path, users: Users) -> dict[str, float]:
    held_out = model.with_name("held-out.csv")
    if not held_out.exists():
        write_ratings(held_out, users.held_out)
    report = json.loads(run_tpgr("eval", model, held_out, "--json").output)
    return dict(report["reward"]["model"])


def evaluate_references(directory: Path, users: Users) -> dict[str, Any]:
    run_tpgr("train", write_ratings(directory / "train.csv", users.train), "-o", directory / "full.tpgr")
    return {
        "full": evaluate_model(directory / "full.tpgr", users),
        "fixed_list": users.compute_fixed_list_reward(),
    }


def run_server(
    options: argparse.Namespace, directory: Path, users: Users, start: str, rate: float
) -> dict[str, Any]:
    """A `rate` of 0 means no rate limit."""
    model, items = directory / f"{start}.tpgr", directory / "ids.csv"
    items.write_text("item\n" + "".join(f"{item}\n" for item in users.get_catalog()))
    data = [write_ratings(directory / "warm-start.csv", users.warm_start)] if start == "warm" else []
    run_tpgr("train", *data, "--items", items, "--scale", users.format_scale(), "-o", model)

    ratings, sessions = directory / "ratings.tsv", directory / "sessions.txt"
    users.train.to_csv(ratings, sep="\t", header=False, index=False)
    sessions.write_text("".join(f"{user}\n" for user in users.sample_session_users(options.decisions)))
    traffic = [ratings, sessions, STEPS, rate, options.connections, options.batch]
    run = service.run_sessions(model, shlex.split(options.serve), traffic)
    saved = (record for record in run["models"] if record["file"])
    return run | {"scores": [record | evaluate_model(directory / record["file"], users) for record in saved]}


def run_in_process(options: argparse.Namespace, directory: Path, users: Users) -> dict[str, Any]:
    """Requires the initial model that `paced-warm` writes."""
    ratings = {
        key: dict(zip(rows["item"], rows["rating"], strict=True)) for key, rows in users.train.groupby("user")
    }
    sessions = [ratings[user] for user in users.sample_session_users(options.decisions)]
    timing = in_process.run_sessions(directory / "warm.tpgr", sessions, directory / "in-process.tpgr")
    return timing | {
        "scores": [evaluate_model(directory / name, users) for name in ("warm.tpgr", "in-process.tpgr")]
    }


def run_vowpal_wabbit(options: argparse.Namespace, users: Users, start: str) -> dict[str, Any]:
    learner = vowpal_wabbit.Bandit(users.get_catalog(), options.vw_options, users.seed)
    if start == "warm":
        learner.warm_up(group_rewards(users.warm_start))
    sample = dict(list(group_rewards(users.held_out).items())[: options.vw_users])
    first = learner.evaluate(sample)
    train_rewards = group_rewards(users.train)
    windows = learner.run_sessions(
        [train_rewards[user] for user in users.sample_session_users(options.decisions)], options.vw_seconds
    )
    scores = [{"decisions": 0} | first, {"decisions": windows[-1]["decisions"]} | learner.evaluate(sample)]
    return {"windows": windows, "scores": scores}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run live", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="integer user, item and rating, tab-separated")
    add("--only", nargs="*", choices=PARTS, help="parts to rerun; by default, those that have no result")
    add("--fold", type=int, choices=range(5), default=0, help="users with id %% 5 == fold are held out")
    add("--seed", type=int, default=0, help="seed for the warm-start users and the sessions")
    add("--decisions", type=int, default=2_000_000, help="decisions to serve in each run")
    add("--rate", type=float, default=30_000, help="decisions per second in paced runs")
    add("--connections", type=int, default=3, help="number of connections to the server")
    add("--batch", type=int, default=192, help="concurrent sessions per connection; 1 disables batching")
    add("--serve", default=SERVE, help="options of `tpgr serve`")
    add("--vw-options", default=vowpal_wabbit.SETTINGS, help="options of Vowpal Wabbit")
    add("--vw-seconds", type=float, default=90, help="duration of each Vowpal Wabbit run")
    add("--vw-users", type=int, help="maximum number of held-out users for Vowpal Wabbit; by default, all")
    add("--folder", dest="directory", type=Path, default=ROOT / "build/bench/live", help="output directory")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    directory = options.directory / f"{options.data.stem}-fold{options.fold}-seed{options.seed}"
    directory.mkdir(parents=True, exist_ok=True)
    users = Users.split(options.data, options.fold, options.seed)
    files = {part: directory / f"{part}.json" for part in PARTS}
    missing = [part for part in PARTS if not files[part].exists()]
    for part in missing if options.only is None else options.only:
        system, _, start = part.partition("-")
        if system == "reference":
            result = evaluate_references(directory, users)
        elif part == "in-process":
            result = run_in_process(options, directory, users)
        elif system == "vw":
            result = run_vowpal_wabbit(options, users, start)
        else:
            result = run_server(options, directory, users, start, options.rate if system == "paced" else 0)
        files[part].write_text(json.dumps(result | {"options": vars(options)}, default=str))
        print(f"wrote {files[part]}", flush=True)

    results = {part: json.loads(file.read_text()) for part, file in files.items() if file.exists()}
    if "reference" not in results:
        print("the table and the chart need `--only reference` too")
        return
    curves.write_table(results)
    curves.plot_curves(results)


if __name__ == "__main__":
    main()
