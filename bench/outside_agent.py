"""Trains stable-baselines3's PPO in both simulators on a planted log, and scores it on held-out users.

Needs tpgr and bench/agent-requirements.txt. CI does not run it.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

USERS, GENRES, GENRE_SIZE, GENRES_PER_USER = 1000, 10, 20, 3
STEPS = 150_000


def write_log(path: str) -> None:
    """Each user likes most items of a few genres, so a fixed list is barely better than random."""
    random = np.random.default_rng(0)
    preferences = random.permuted(np.tile(np.arange(GENRES) < GENRES_PER_USER, (USERS, 1)), axis=1)
    likes = preferences.repeat(GENRE_SIZE, axis=1) & (random.random((USERS, GENRES * GENRE_SIZE)) < 0.9)
    np.savetxt(path, np.argwhere(likes), "%d", ",", header="user,item", comments="")


def evaluate_policy(env: Any, choose: Callable[[Any, Any], Any]) -> str:
    totals = np.zeros(env.unwrapped.users)
    for user in range(len(totals)):
        observation, _ = env.reset(options={"user": user})
        is_done = False
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(choose(env.unwrapped, observation))
            totals[user] += reward
            is_done = terminated or truncated
    return f"{totals.mean():.1f} +- {1.96 * totals.std(ddof=1) / np.sqrt(len(totals)):.1f}"


def run_benchmark(name: str, discount: float, **options: Any) -> None:
    make = partial(gymnasium.make, f"tpgr.envs:tpgr/{name}-v0", **options)
    start = time.perf_counter()
    agent = PPO(
        "MlpPolicy",
        make_vec_env(make, 16),
        n_steps=128,
        batch_size=256,
        learning_rate=2e-3,
        gamma=discount,
        seed=0,
    )
    agent.learn(STEPS)
    seconds = time.perf_counter() - start
    held_out = make(users="held-out")
    random = np.random.default_rng(0)
    random_reward = evaluate_policy(
        held_out, lambda env, _: random.choice(np.flatnonzero(env.action_masks()))
    )
    ppo_reward = evaluate_policy(held_out, lambda _, observation: agent.predict(observation)[0])
    print(f"{name}: random {random_reward}; PPO {ppo_reward} after {STEPS} steps in {seconds:.0f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.NamedTemporaryFile(suffix=".csv") as log:
        write_log(log.name)
        run_benchmark("Paper", 0.6, data=log.name)
        # Churn forfeits the rest of the session, so the discount is higher.
        run_benchmark("Tiring", 0.97, data=log.name, topics=GENRES)
