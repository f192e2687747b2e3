"""Evaluate your own agents in the tiring simulator, whose users leave after repetitive or poor items."""

import tempfile

import gymnasium
import numpy as np

from tpgr.envs import SimulatorEnv

# Each of 1,000 users likes most items of three of the ten genres.
random = np.random.default_rng(0)
liked_genres = random.permuted(np.tile(np.arange(10) < 3, (1000, 1)), axis=1)
likes = np.argwhere(liked_genres.repeat(30, axis=1) & (random.random((1000, 300)) < 0.8))

with tempfile.NamedTemporaryFile(suffix=".csv") as log:
    np.savetxt(log.name, likes, "%d", ",", header="user,item", comments="")
    env = gymnasium.make("tpgr/Tiring-v0", data=log.name, topics=10, users="held-out").unwrapped
assert isinstance(env, SimulatorEnv)

for agent in ("random", "embedding similarity"):
    total_reward = 0.0
    for user in range(env.users):
        observation, _ = env.reset(options={"user": user})
        done = False
        while not done:
            scores = 0.1 * random.random(len(env.item_ids))
            if agent != "random":
                positive_mean, negative_mean, topic_saturation = (
                    observation[:32],
                    observation[32:64],
                    observation[101:],
                )
                scores += env.item_vectors @ (positive_mean - negative_mean) - 10 * (
                    topic_saturation[env.topics] == 1
                )
            action = np.where(env.action_masks(), scores, -np.inf).argmax()
            observation, reward, terminated, truncated, _ = env.step(action)
            total_reward += reward
            done = terminated or truncated
    print(f"{agent}: {total_reward / env.users:.1f} likes per episode")
