"""A filter does not bring rare or unknown items to the top of a list, and the top does not depend on k."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tpgr

RETAIL = Path(__file__).parents[3] / "shared/data/online-retail/online_retail.csv.xz"
pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")


def check_filters(model, log, filters):
    """`log` has the columns user, item and quantity. `filters` maps a name to its eligible items."""
    buyer_counts = log["item"].value_counts()
    rare_items = set(log["item"]) - set(buyer_counts.index[buyer_counts > 5])
    model = model.update(add={"item": ["added"]})
    users = np.random.default_rng(0).choice(log["user"].unique(), 60, replace=False)
    full_histories = log[log["user"].isin(users)]
    for histories in (full_histories, full_histories.groupby("user").head(3)):
        sessions = [
            model.session(list(zip(rows["item"], rows["quantity"], strict=True)))
            for _, rows in histories.groupby("user")
        ]
        for name, items in filters.items():
            only = model.filter(only=[*items, "added"])
            lists_at_10, lists_at_100 = (
                [[entry.item for entry in session.recommend(k, filter=only)[:10]] for session in sessions]
                for k in (10, 100)
            )
            for top_tens in (lists_at_10, lists_at_100):
                assert np.mean([item in rare_items for top in top_tens for item in top]) <= 0.05, name
                assert all(top[0] != "added" for top in top_tens), name
            overlaps = [
                len(set(left) & set(right)) for left, right in zip(lists_at_10, lists_at_100, strict=True)
            ]
            assert np.mean(overlaps) >= 9, name


def test_filters_on_a_synthetic_long_tail():
    random = np.random.default_rng(1)
    items = np.arange(2000)
    popularity = 1 / (items + 20) ** 1.6
    rows = []
    for user in range(1500):
        weights = popularity * np.where(items % 8 == user % 8, 6, 1)
        chosen = random.choice(items, 5 + random.geometric(0.03), replace=False, p=weights / weights.sum())
        rows += [(user, f"i{item}", random.geometric(0.2)) for item in chosen]
    log = pd.DataFrame(rows, columns=["user", "item", "quantity"])
    filters = {step: [f"i{item}" for item in items[::step]] for step in (3, 7, 11)}
    check_filters(tpgr.train(log, rounds=300, episodes=128), log, filters)


@pytest.mark.skipif(not RETAIL.exists(), reason="the Online Retail data is absent")
def test_word_filters_on_online_retail():
    table = pd.read_csv(RETAIL, dtype={"StockCode": str}).dropna(subset=["CustomerID", "Description"])
    log = table.groupby(["CustomerID", "StockCode"], sort=False)["Quantity"].sum().reset_index()
    log = log.set_axis(["user", "item", "quantity"], axis=1).query("quantity > 0")
    buyer_counts = log["item"].value_counts()
    items_by_word = {}
    for item, text in table.groupby("StockCode")["Description"].first().items():
        for word in set(re.findall("[A-Z]+", text)):
            items_by_word.setdefault(word, []).append(item)
    filters = {
        word: items
        for word, items in items_by_word.items()
        if (buyer_counts.reindex(items) >= 20).sum() >= 20
    }
    assert len(filters) > 100
    check_filters(tpgr.train(log, episodes=128), log, filters)
