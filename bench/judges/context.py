"""Evaluates the first list that the `tpgr` command makes from a new user's attributes, on MovieLens-1M.

DIRECTORY holds ratings.dat and users.dat; `bench/run data ml-1m-users` writes them. A fifth of the users are
held out, and a list is scored by NDCG@10 on all of a user's ratings of 4 or 5. The baseline is the single
list with the highest NDCG on the training users. The model is trained with and without the timestamps. Prints
one JSON object, with the paired 95% interval of each difference from the baseline.
"""

import argparse
import io
import json
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

LIST_LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
FOLD_COUNT = 5
MIN_LIKED_RATING = 4


def compute_like_weights(ratings: pd.DataFrame) -> pd.Series:
    """Returns 1 / (the user's ideal DCG) by liked (user, item), so that NDCG is a discounted sum of them."""
    likes = ratings[ratings.rating >= MIN_LIKED_RATING]
    like_counts = likes.groupby("user").item.transform("size").clip(upper=LIST_LENGTH)
    weights = 1 / DISCOUNTS.cumsum()[like_counts - 1]
    return pd.Series(weights, pd.MultiIndex.from_frame(likes[["user", "item"]]))


def compute_ndcg(lists: pd.DataFrame, like_weights: pd.Series) -> pd.Series:
    """Returns the NDCG of each user who has a like. `lists` has the columns user, rank and item."""
    weights = like_weights.reindex(pd.MultiIndex.from_frame(lists[["user", "item"]]), fill_value=0)
    gains = weights * DISCOUNTS[lists["rank"] - 1]
    return gains.groupby("user").sum().loc[like_weights.index.unique("user")]


def summarize_ndcg(ndcg: pd.Series, baseline: pd.Series) -> dict[str, object]:
    difference = ndcg - baseline
    margin = 1.96 * difference.sem()
    interval = [round(difference.mean() + sign * margin, 4) for sign in (-1, 1)]
    return {"ndcg@10": round(ndcg.mean(), 4), "difference": round(difference.mean(), 4), "interval": interval}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--fold", type=int, default=0, choices=range(FOLD_COUNT))
    parser.add_argument("--tpgr", default="tpgr", help="the command")
    parser.add_argument("--train-options", default="", help="more options of `tpgr train`")
    args = parser.parse_args()

    def run_command(*arguments: object) -> str:
        return subprocess.check_output([args.tpgr, *map(str, arguments)], text=True)

    users_path = args.directory / "users.dat"
    rows = io.StringIO((args.directory / "ratings.dat").read_text().replace("::", ","))
    ratings = pd.read_csv(rows, names=["user", "item", "rating", "timestamp"])
    is_held_out = ratings.user % FOLD_COUNT == args.fold
    train, test_weights = ratings[~is_held_out], compute_like_weights(ratings[is_held_out])
    test_users = pd.DataFrame({"user": test_weights.index.unique("user")})

    def score_single_list(items: pd.Series) -> pd.Series:
        single_list = pd.DataFrame({"rank": np.arange(LIST_LENGTH) + 1, "item": items.to_numpy()})
        return compute_ndcg(test_users.merge(single_list, how="cross"), test_weights)

    best_items = compute_like_weights(train).groupby("item").sum().nlargest(LIST_LENGTH).index.to_series()
    baseline = score_single_list(best_items)
    report: dict[str, object] = {"users": len(test_users), "best_single_list": round(baseline.mean(), 4)}
    with tempfile.TemporaryDirectory() as directory:
        log, model = Path(directory, "train.csv"), Path(directory, "model.tpgr")
        for name, table in (("without_times", train.drop(columns="timestamp")), ("with_times", train)):
            table.to_csv(log, index=False)
            options = shlex.split(args.train_options)
            run_command("train", log, "-o", model, "--user-features", users_path, *options)
            recommend = ["recommend", model, "-k", LIST_LENGTH]
            lists = pd.read_csv(io.StringIO(run_command(*recommend, "--user-features", users_path)))
            plain_list = pd.read_csv(io.StringIO(run_command(*recommend)))
            report[name] = {
                "used_keys": json.loads(run_command("inspect", model, "--json"))["used_context_keys"],
                "with_context": summarize_ndcg(compute_ndcg(lists, test_weights), baseline),
                "without_context": summarize_ndcg(score_single_list(plain_list.item), baseline),
            }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
