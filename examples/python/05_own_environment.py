"""Train a tree policy in your own environment, here with 10,000 actions."""

from typing import Any

import gymnasium
import numpy as np

import tpgr

POINTS = np.random.default_rng(0).uniform(-1, 1, (10_000, 2))


class NearestPointEnv(gymnasium.Env[Any, Any]):
    """The observation is a target, an action is a point, and the reward is minus their distance."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)
    action_space = gymnasium.spaces.Discrete(len(POINTS))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 2)
        return self.target, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.target, -np.hypot(*(POINTS[action] - self.target)), True, False, {}


policy = tpgr.train_policy(NearestPointEnv(), action_vectors=POINTS, episodes=40_000, seed=1)

targets = np.random.default_rng(1).uniform(-1, 1, (1000, 2))
print(f"mean distance: {np.hypot(*(POINTS[policy.act(targets)] - targets).T).mean():.2f}")
print(f"random policy: {np.hypot(*(POINTS[:1000] - targets).T).mean():.2f}")
action, probability = policy.sample(targets[0], seed=0)
print(f"for {targets[0].round(2)} it sampled {POINTS[action].round(2)}, with probability {probability:.4f}")
