"""The simulated users, their split into training and held-out users, and the order of their sessions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

STEPS = 32
WARM_START_FRACTION = 0.02
Rewards = dict[int, dict[int, float]]  # By user, then item. An unrated item has reward 0.


@dataclass(frozen=True)
class Users:
    """Rows of user, item, rating and reward. `warm_start` is the subset of `train` for the initial model."""

    train: pd.DataFrame
    warm_start: pd.DataFrame
    held_out: pd.DataFrame
    seed: int

    @staticmethod
    def split(path: Path, fold: int, seed: int) -> "Users":
        rows = pd.read_csv(path, sep="\t", usecols=[0, 1, 2], names=["user", "item", "rating"])
        rows = rows.drop_duplicates(["user", "item"], keep="last")
        training = rows.user % 5 != fold
        low, high = rows.rating[training].min(), rows.rating[training].max()
        rows["reward"] = 2 * (rows.rating - low) / (high - low) - 1
        train = rows[training]
        users = np.unique(train.user)
        warm_start = np.random.default_rng(seed).permutation(users)[
            : max(1, round(WARM_START_FRACTION * len(users)))
        ]
        return Users(
            train, train[train.user.isin(warm_start)], rows[~training & rows.item.isin(train.item)], seed
        )

    def get_catalog(self) -> list[int]:
        return sorted(self.train.item.unique().tolist())

    def format_scale(self) -> str:
        return f"{self.train.rating.min()}:{self.train.rating.max()}"

    def sample_session_users(self, decisions: int) -> list[int]:
        """Returns the training user of each session."""
        rng = np.random.default_rng([self.seed, 1])
        return list(map(int, rng.choice(np.unique(self.train.user), -(-decisions // STEPS))))

    def compute_fixed_list_reward(self) -> float:
        """Returns the held-out reward of the items with the highest total training reward."""
        best = self.train.groupby("item").reward.sum().nlargest(STEPS).index
        total = self.held_out.reward[self.held_out.item.isin(best)].sum()
        return float(total / STEPS / self.held_out.user.nunique())


def group_rewards(rows: pd.DataFrame) -> Rewards:
    return {
        user: dict(zip(user_rows.item.tolist(), user_rows.reward.tolist(), strict=True))
        for user, user_rows in rows.groupby("user")
    }


def write_ratings(path: Path, rows: pd.DataFrame) -> Path:
    rows[["user", "item", "rating"]].to_csv(path, index=False)
    return path
