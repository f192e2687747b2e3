"""`train_policy` and `TreePolicy` in user-defined environments."""

import pickle
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tpgr

POINTS = np.random.default_rng(0).uniform(-1, 1, (5000, 2))


class NearestPointEnv:
    """A duck-typed vector environment. The observation is a target point, far from unit scale."""

    num_envs = 256
    single_observation_space = Box(4000, 6000, (2,))
    single_action_space = Discrete(len(POINTS))

    def reset(self, *, seed: int | None = None) -> Any:
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.targets = self.random.uniform(-1, 1, (self.num_envs, 2))
        return 5000 + 1000 * self.targets, {}

    def step(self, actions: Any) -> Any:
        done = np.ones(self.num_envs, bool)
        return self.targets, -np.hypot(*(POINTS[actions] - self.targets).T), done, ~done, {}


class PrefixCodeEnv:
    """The observation selects a code of three hexadecimal digits. Each matching prefix gives reward 1."""

    num_envs = 256
    single_observation_space = Box(0, 1, (8,))
    single_action_space = Discrete(4096)
    codes = np.random.default_rng(0).integers(4096, size=8)
    code_indices = np.arange(num_envs) % 8

    def reset(self, *, seed: int | None = None) -> Any:
        return np.eye(8)[self.code_indices], {}

    def step(self, actions: Any) -> Any:
        rewards = sum(actions >> bits == self.codes[self.code_indices] >> bits for bits in (0, 4, 8))
        done = np.ones(self.num_envs, bool)
        return np.eye(8)[self.code_indices], rewards, done, ~done, {}


class DelayedRewardEnv(gymnasium.Env[Any, Any]):
    """Action -2 gives reward 0.3 and ends the episode. Three consecutive actions -1 give reward 5."""

    observation_space = Box(0, 3, (1, 1))
    action_space = Discrete(2, start=-2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.position = 0
        return np.zeros((1, 1), np.float32), {}

    def step(self, action: int) -> Any:
        assert action in (-2, -1)
        self.position += 1
        reward = 0.3 if action == -2 else 5.0 * (self.position == 3)
        return (
            np.full((1, 1), self.position, np.float32),
            reward,
            action == -2 or self.position == 3,
            False,
            {},
        )


@pytest.fixture(scope="module")
def policy() -> tpgr.TreePolicy:
    return tpgr.train_policy(NearestPointEnv(), action_vectors=POINTS, episodes=150_000)


def test_training_finds_the_best_of_4096_actions() -> None:
    policy = tpgr.train_policy(PrefixCodeEnv(), episodes=60_000)
    np.testing.assert_equal(policy.act(np.eye(8)), PrefixCodeEnv.codes)


def test_action_vectors_generalize_to_nearby_actions(policy: tpgr.TreePolicy) -> None:
    env = NearestPointEnv()
    observations, _ = env.reset(seed=99)
    assert env.step(np.arange(env.num_envs))[1].mean() < -0.9
    assert env.step(policy.act(observations))[1].mean() > -0.2


def test_probabilities_match_sample_frequencies(policy: tpgr.TreePolicy) -> None:
    observation = np.array([5200, 4700])
    probabilities = policy.probability(np.tile(observation, (len(POINTS), 1)), np.arange(len(POINTS)))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    sample_count = 20_000
    actions, reported = policy.sample(np.tile(observation, (sample_count, 1)), seed=1)
    np.testing.assert_equal(reported, probabilities[actions])
    counts = np.bincount(actions, minlength=len(POINTS))
    assert (abs(counts - sample_count * probabilities) < 5 * np.sqrt(sample_count * probabilities) + 3).all()
    assert policy.sample(observation, seed=1) == (actions[0], reported[0])
    assert policy.probability(observation, 7) == probabilities[7]


def test_a_policy_round_trips_through_a_file_and_a_pickle(policy: tpgr.TreePolicy, tmp_path: Path) -> None:
    observations, _ = NearestPointEnv().reset(seed=1)
    policy.save(tmp_path / "policy")
    for copy in (tpgr.TreePolicy.load(tmp_path / "policy"), pickle.loads(pickle.dumps(policy))):
        np.testing.assert_equal(copy.sample(observations, seed=2), policy.sample(observations, seed=2))
    (tmp_path / "other").write_text("user,item\n")
    with pytest.raises(tpgr.InputError, match="not a tpgr policy"):
        tpgr.TreePolicy.load(tmp_path / "other")


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_training_learns_a_delayed_reward(mode: AutoresetMode | None) -> None:
    env = DelayedRewardEnv() if mode is None else SyncVectorEnv([DelayedRewardEnv] * 8, autoreset_mode=mode)
    policy = tpgr.train_policy(env, episodes=640, batch=32)
    assert policy.act([[[0]], [[1]], [[2]]]).tolist() == [-1] * 3
    assert policy.act([[0]]) == -1
    assert policy.training is not None and policy.training.validation == 5


def test_an_infinite_episode_is_truncated() -> None:
    env: Any = DelayedRewardEnv()
    env.step = lambda _: ([[0]], 1, False, False, {})
    training = tpgr.train_policy(env, episodes=2, batch=2, steps=7).training
    assert training is not None and training.validation == 7


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (([[np.nan]], 0, False, False, {}), "observation from the environment holds nan"),
        (([[0]], np.inf, True, False, {}), "reward from the environment holds inf"),
        (([[0]], None, True, False, {}), "reward.*None"),
        (([0, 0], 0, False, False, {}), "observation.*shape"),
        (([[0]], 0, True, {}), "terminated, truncated"),
    ],
)
def test_an_invalid_step_result_is_rejected(result: Any, message: str) -> None:
    env: Any = DelayedRewardEnv()
    env.step = lambda _: result
    with pytest.raises(tpgr.InputError, match=message):
        tpgr.train_policy(env)


def test_invalid_calls_are_rejected(policy: tpgr.TreePolicy) -> None:
    env: Any = DelayedRewardEnv()
    env.step = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        tpgr.train_policy(env, threads=1)
    with pytest.raises(tpgr.InputError, match="action_vectors"):
        tpgr.train_policy(env, action_vectors=POINTS)
    with pytest.raises(tpgr.InputError, match="Discrete"):
        tpgr.train_policy(gymnasium.make("Pendulum-v1"))
    with pytest.raises(tpgr.InputError, match="diverged"):
        tpgr.train_policy(DelayedRewardEnv(), learning_rate=1e20, batch=16)
    for observation in ([np.nan, 0], [1, 2, 3], "text"):
        with pytest.raises(tpgr.InputError, match="observation"):
            policy.act(observation)
    with pytest.raises(tpgr.InputError, match="no action 5000"):
        policy.probability([0, 0], 5000)


def test_stopping_at_the_first_validation_returns_that_policy() -> None:
    def stop(progress: tpgr.Progress) -> None:
        if progress.validation is not None:
            raise StopIteration

    training = tpgr.train_policy(PrefixCodeEnv(), progress=stop).training
    assert training is not None and (training.stopped, training.episodes) == ("interrupted", 0)
