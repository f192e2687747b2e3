"""Measures top-10 lists of an Online Retail model under keyword filters.

python bench/filters.py MODEL online_retail.csv.xz
"""

import re
import sys
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import pandas

import tpgr

CUSTOMER_COUNT = 200


def measure_filter(sessions: list[tpgr.Session], only: tpgr.Filter, rare_items: set[str]) -> list[float]:
    """Returns the fraction of rare items, the overlap across k, and how often "added" is first."""
    short, long = (
        [[entry.item for entry in session.recommend(k, filter=only)[:10]] for session in sessions]
        for k in (10, 100)
    )
    return [
        max(float(np.mean([item in rare_items for top in tops for item in top])) for tops in (short, long)),
        float(np.mean([len({*one} & {*other}) / len(one) for one, other in zip(short, long, strict=True)])),
        max(float(np.mean([top[0] == "added" for top in tops])) for tops in (short, long)),
    ]


def main() -> None:
    warnings.simplefilter("ignore", tpgr.Note)
    model = tpgr.load(sys.argv[1]).update(add={"item": ["added"]})
    table = pandas.read_csv(sys.argv[2], dtype={"StockCode": str}).dropna(
        subset=["CustomerID", "Description"]
    )
    log = table.groupby(["CustomerID", "StockCode"], sort=False)["Quantity"].sum().reset_index()
    log = log[log["Quantity"] > 0]
    buyer_counts = log["StockCode"].value_counts()
    rare_items = set(table["StockCode"]) - set(buyer_counts.index[buyer_counts > 5])
    items_by_word: dict[str, list[Any]] = defaultdict(list)
    for item, text in table.groupby("StockCode")["Description"].first().items():
        for word in set(re.findall("[A-Z]+", text)):
            items_by_word[word].append(item)
    filters = [
        model.filter(only=[*items, "added"])
        for items in items_by_word.values()
        if (buyer_counts.reindex(items) >= 20).sum() >= 20
    ]
    customers = np.random.default_rng(0).choice(log["CustomerID"].unique(), CUSTOMER_COUNT, replace=False)
    histories = [
        list(zip(rows["StockCode"], rows["Quantity"], strict=True))
        for _, rows in log[log["CustomerID"].isin(customers)].groupby("CustomerID")
    ]
    print(f"The worst of {len(filters)} filters:")
    for length in (None, 3, 1):
        sessions = [model.session(history[:length]) for history in histories]
        rare, overlap, first = np.array([measure_filter(sessions, only, rare_items) for only in filters]).T
        print(
            f"history of {length or 'all'} items: rare items {rare.max():.1%}, "
            f"overlap {overlap.min():.1%}, added item first {first.max():.1%}"
        )


if __name__ == "__main__":
    main()
