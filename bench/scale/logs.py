"""Logs as arrays of (user, item) or (user, item, timestamp), and the top-20 task on held-out users."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

K = 20
Rows = NDArray[np.int64]


def read_log(path: Path, has_timestamps: bool = False) -> Rows:
    columns = [0, 1, 2] if has_timestamps else [0, 1]
    return np.asarray(pd.read_csv(path, sep="\t", header=None, usecols=columns).drop_duplicates())


def write_log(path: Path, rows: Rows) -> Path:
    pd.DataFrame(rows).to_csv(path, sep="\t", header=False, index=False)
    return path


@dataclass(frozen=True)
class Task:
    """Holds out 20% of the users. Up to `max_users` of them are tested, with 80% of their rows as history."""

    train: Rows
    history: Rows
    relevant: dict[int, set[int]]

    @staticmethod
    def split(rows: Rows, max_users: int) -> "Task":
        rng = np.random.default_rng(1)
        train, test = rows[rows[:, 0] % 5 != 0], rows[rows[:, 0] % 5 == 0]
        users = rng.permutation(np.unique(test[:, 0]))[:max_users]
        test = test[np.isin(test[:, 0], users) & np.isin(test[:, 1], train[:, 1])]
        is_history = rng.random(len(test)) < 0.8
        is_history[np.unique(test[:, 0], return_index=True)[1]] = True
        relevant: dict[int, set[int]] = {}
        for user, item in test[~is_history, :2].tolist():
            relevant.setdefault(user, set()).add(item)
        return Task(train, test[is_history], relevant)

    def compute_ndcg(self, lists: dict[int, list[int]]) -> float:
        discount = 1 / np.log2(np.arange(K) + 2)
        scores = [
            sum(gain for gain, item in zip(discount, lists[user], strict=False) if item in items)
            / discount[: len(items)].sum()
            for user, items in self.relevant.items()
        ]
        return float(np.mean(scores))
