"""Checks tpgr's fixed list, Gaussian and EASE baselines against independent NumPy implementations.

DATA is tab-separated with no header: integer user, item, and optionally a rating. Both sides get the same
users, histories and hyperparameters. Exits with status 1 if a metric differs by more than 1%.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import held_out_users
import numpy as np
import numpy_baselines
from held_out_users import STEPS, TOP_K, Ratings, compute_ndcg, compute_session_reward
from numpy.typing import NDArray

TOLERANCE = 0.01


def write_log(path: Path, prefix: str, ratings: Ratings, order: NDArray[np.intp]) -> Path:
    """Each row's timestamp is its index in the file."""
    rows = list(ratings.iterate_rows())
    with path.open("w") as file:
        file.write("user,item,rating,timestamp\n")
        for time, row in enumerate(order):
            user, item, rating = rows[row]
            file.write(f"{prefix}{user},i{item},{rating:g},{time}\n")
    return path


def select_earliest_rows(users: NDArray[np.intp], order: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Returns a mask of the history of `--split time`: each user's first 80% of rows, and at least one."""
    remaining_counts = np.maximum((np.float32(0.8) * np.bincount(users).astype(np.float32)).astype(int), 1)
    is_history = np.zeros(len(users), dtype=bool)
    for row in order:
        is_history[row] = remaining_counts[users[row]] > 0
        remaining_counts[users[row]] -= 1
    return is_history


def run_compare(command: str, train: Ratings, test: Ratings, test_order: NDArray[np.intp]) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        # Sorted by item, so that both sides assign the same item indices and break ties identically.
        log = write_log(Path(directory, "train.csv"), "u", train, np.argsort(train.item, kind="stable"))
        held_out = write_log(Path(directory, "test.csv"), "new", test, test_order)
        flags = ["--methods", "fixed-list,gaussian,ease", "--alpha", "0", "--split", "time", "--json"]
        return json.loads(subprocess.check_output([command, "compare", log, "--test", held_out, *flags]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tpgr", default="tpgr", help="the command to check")
    parser.add_argument("--fold", type=int, choices=range(5), default=0)
    args = parser.parse_args()

    train, test = held_out_users.load_ratings(args.data, args.fold, 2000)
    order = np.random.default_rng(0).permutation(len(test.user))
    methods = run_compare(args.tpgr, train, test, order)["methods"]
    for name, method in methods.items():
        if "skipped" in method:
            sys.exit(f"{name} was skipped: {method['skipped']}")
    noise, ridge = (methods[name]["tuning"]["chosen"] for name in ("gaussian", "ease"))

    train_rewards, test_rewards = train.to_reward_matrix(), test.to_reward_matrix()
    in_history = select_earliest_rows(test.user, order)
    history, relevant = (
        test.select(in_history).to_reward_matrix(),
        test.select(~in_history).to_reward_matrix(),
    )
    fixed = numpy_baselines.recommend_fixed_list(train_rewards, test.shape[0], STEPS)
    gaussian = numpy_baselines.run_gaussian_sessions(train_rewards, test_rewards, STEPS, noise)
    ease = numpy_baselines.recommend_ease(train_rewards, history, TOP_K, ridge)
    rows = [
        ("fixed-list", "", "reward", compute_session_reward(fixed, test_rewards, 0)),
        ("gaussian", f"noise {noise:g}", "reward", compute_session_reward(gaussian, test_rewards, 0)),
        ("ease", f"ridge {ridge:g}", "ndcg@20", compute_ndcg(ease, relevant)),
    ]

    print(f"{'method':<11} {'setting':<12} {'metric':<8} {'tpgr':>8} {'numpy':>8} {'gap':>8}")
    is_within_tolerance = True
    for name, setting, metric, by_user in rows:
        actual, expected = methods[name][metric], float(by_user.mean())
        relative_error = actual / expected - 1
        is_within_tolerance &= abs(relative_error) <= TOLERANCE
        print(f"{name:<11} {setting:<12} {metric:<8} {actual:8.5f} {expected:8.5f} {relative_error:+8.2%}")
    sys.exit(0 if is_within_tolerance else 1)


if __name__ == "__main__":
    main()
