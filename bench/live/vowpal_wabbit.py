"""Runs Vowpal Wabbit's contextual bandit in process, on the same sessions as tpgr."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from traffic import STEPS, Rewards
from vowpalwabbit import Workspace

SETTINGS = "--adaptive --invariant -l 0.01"
EPSILON = 0.1
OPTIMISM = 0.1  # Added to every cost, so that an untried item ranks above one with reward 0.
CONTEXT_WEIGHT = 0.3  # Relative to the constant feature, whose value is 1.
NO_HISTORY = "| 0"
WARM_START_SESSIONS = 3000
WINDOW = 2000


class Bandit:
    """One linear reward model per item. The features are the items with positive, negative and no feedback.

    A fixed action set is several times faster than --cb_explore_adf, which needs one example per item.
    --cb_explore cannot exclude items already shown, so this uses --cb and samples the exploration itself.
    """

    def __init__(self, catalog: list[int], settings: str, seed: int) -> None:
        count = len(catalog)
        bits = count.bit_length() + (3 * count + 3).bit_length()  # Enough to avoid hash collisions.
        self.workspace = Workspace(
            f"--cb {count} --cb_force_legacy --cb_type dm -b {bits} --noconstant --quiet {settings}"
        )
        self.catalog = catalog
        self.item_to_action = {item: index + 1 for index, item in enumerate(catalog)}
        self.all_actions = f" {' '.join(map(str, self.item_to_action.values()))} "
        self.rng = np.random.default_rng(seed)

    def format_feature(self, item: int, reward: float) -> str:
        return f" {3 * self.item_to_action[item] + (reward > 0) - (reward < 0)}:{CONTEXT_WEIGHT}"

    def learn(self, context: str, item: int, reward: float) -> None:
        """Updates without an importance weight. Listing a second action avoids scoring all actions."""
        action = self.item_to_action[item]
        self.workspace.learn(f"{action}:{OPTIMISM - reward}:1 {action % len(self.catalog) + 1} {context}")

    def run_session(self, user: dict[int, float], live: bool) -> Iterator[float]:
        """Yields each step's reward. Explores and learns only if `live` is true."""
        allowed, context = self.all_actions, NO_HISTORY
        for _ in range(STEPS):
            if live and self.rng.random() < EPSILON:
                choices = allowed.split()
                action = int(choices[self.rng.integers(len(choices))])
            else:
                action = self.workspace.predict(allowed + context)
            item = self.catalog[action - 1]
            reward = user.get(item, 0.0)
            if live:
                self.learn(context, item, reward)
            allowed = allowed.replace(f" {action} ", " ", 1)
            context += self.format_feature(item, reward)
            yield reward

    def warm_up(self, users: Rewards) -> None:
        """Trains on simulated sessions of `users`, sampling items in proportion to their squared count."""
        user_rewards = list(users.values())
        items, counts = np.unique([item for user in user_rewards for item in user], return_counts=True)
        for index in self.rng.integers(len(user_rewards), size=WARM_START_SESSIONS):
            shown = self.rng.choice(items, STEPS, replace=False, p=counts**2 / (counts**2).sum())
            context = NO_HISTORY
            for item in shown.tolist():
                reward = user_rewards[index].get(item, 0.0)
                self.learn(context, item, reward)
                context += self.format_feature(item, reward)

    def run_sessions(self, sessions: Sequence[dict[int, float]], seconds: float) -> list[dict[str, float]]:
        """Returns bench_load_generator's window records. Stops after `seconds` or the last session."""
        steps = (reward for user in sessions for reward in self.run_session(user, live=True))
        windows: list[dict[str, float]] = []
        start, elapsed, decisions = time.perf_counter(), 0.0, 0
        while elapsed < seconds and (window := list(islice(steps, WINDOW))):
            elapsed, decisions = time.perf_counter() - start, decisions + len(window)
            windows.append({"decisions": decisions, "seconds": elapsed, "reward": float(np.mean(window))})
        return windows

    def evaluate(self, users: Rewards) -> dict[str, float]:
        means = np.array([np.mean(list(self.run_session(user, live=False))) for user in users.values()])
        return {"mean": float(means.mean()), "ci95": float(1.96 * means.std(ddof=1) / len(means) ** 0.5)}
