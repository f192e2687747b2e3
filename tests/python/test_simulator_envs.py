"""The simulators as Gymnasium environments."""

import pickle
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tpgr
from tpgr.envs import SimulatorEnv, SimulatorVectorEnv

ITEM_COUNT = 40
SIMULATOR_OPTIONS: list[dict[str, Any]] = [
    {"steps": 6},
    {"simulator": "tiring", "steps": 6, "topics": 4, "patience": 3},
]


@pytest.fixture(scope="module")
def ratings(tmp_path_factory: pytest.TempPathFactory) -> Path:
    random = np.random.default_rng(0)
    rows = [
        f"{user},{item},{random.integers(4, 6) if item % 4 == user % 4 else random.integers(1, 4)}\n"
        for user in range(100)
        for item in range(ITEM_COUNT)
        if random.random() < 0.7
    ]
    path = tmp_path_factory.mktemp("simulators") / "ratings.csv"
    path.write_text("user,item,rating\n" + "".join(rows))
    return path


@pytest.fixture
def uniform_log(tmp_path: Path) -> Path:
    """Every user likes a and b, dislikes c, and rates d as neutral."""
    path = tmp_path / "uniform.csv"
    path.write_text(
        "user,item,rating\n" + "".join(f"{u},a,5\n{u},b,4\n{u},c,1\n{u},d,3\n" for u in range(10))
    )
    return path


@pytest.mark.parametrize("name", ["tpgr/Paper-v0", "tpgr/Tiring-v0"])
def test_passes_the_checker_without_warnings(name: str, ratings: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make(name, data=ratings, alpha=0.1).unwrapped)
        assert isinstance(gymnasium.make_vec(name, 3, data=ratings), SimulatorVectorEnv)


def test_rewards_and_observations_match_known_values(uniform_log: Path) -> None:
    env = SimulatorEnv(uniform_log, alpha=0.25)
    a, b, c, _ = map(list(env.item_ids).index, "abcd")
    assert not env.reset()[0].any()
    steps = [env.step(item) for item in (a, b, a)]
    assert np.flatnonzero(~env.action_masks()).tolist() == [a, b]
    steps.append(env.step(c))
    assert [step[1] for step in steps] == [1, 0.75, 0.5, -1]
    assert [step[2:4] for step in steps] == [(False, False)] * 3 + [(False, True)]
    assert steps[2][4] == {"reaction": 0, "reacted": False, "repeat": True}
    vectors = env.item_vectors
    expected = [vectors[[a, b]].mean(0), vectors[[a, c]].mean(0), vectors[c], [-1, 0.5, -0.25, 0.5, 1]]
    np.testing.assert_allclose(steps[3][0], np.concatenate(expected), atol=1e-6)


def test_feedback_is_hidden_until_a_slate_ends(uniform_log: Path) -> None:
    env = SimulatorEnv(uniform_log, page=2)
    env.reset()
    assert [env.step(item)[0][97] for item in range(3)] == [0, 1, 1]


def test_the_observation_determines_termination(ratings: Path) -> None:
    env = SimulatorEnv(ratings, **SIMULATOR_OPTIONS[1])
    env.action_space.seed(0)
    end_flags = set()
    for seed in range(200):
        observation, done = env.reset(seed=seed)[0], False
        while not done:
            action = env.action_space.sample()
            exceeds_topic_limit = observation[101 + env.topics[action]] == 1
            observation, _, terminated, truncated, _ = env.step(action)
            assert terminated == (exceeds_topic_limit or observation[99] == 1)
            assert truncated == (observation[100] == 1 and not terminated)
            done = terminated or truncated
        end_flags.add((terminated, truncated))
    assert end_flags == {(True, False), (False, True)}


@pytest.mark.parametrize("options", SIMULATOR_OPTIONS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_env_matches_sync_vector_env(
    mode: AutoresetMode, options: dict[str, Any], ratings: Path
) -> None:
    native = SimulatorVectorEnv(ratings, 3, mode, **options)
    reference = SyncVectorEnv([partial(SimulatorEnv, ratings, **options)] * 3, autoreset_mode=mode)
    np.testing.assert_equal(native.reset(seed=5), reference.reset(seed=5))
    for actions in np.random.default_rng(0).integers(ITEM_COUNT, size=(40, 3)):
        actual, expected = native.step(actions), reference.step(actions)
        np.testing.assert_equal(actual[:4], expected[:4])
        np.testing.assert_equal(
            {key: actual[4][key] for key in expected[4] if "final" not in key},
            {key: values for key, values in expected[4].items() if "final" not in key},
        )
        np.testing.assert_equal(list(actual[4].get("final_obs", [])), list(expected[4].get("final_obs", [])))
        np.testing.assert_equal(actual[4].get("final_info"), expected[4].get("final_info"))
        np.testing.assert_equal(native.action_masks(), np.array(reference.call("action_masks")))
        if mode is AutoresetMode.DISABLED and (done := actual[2] | actual[3]).any():
            np.testing.assert_equal(
                native.reset(options={"reset_mask": done}), reference.reset(options={"reset_mask": done})
            )


class IndexOrderPolicy:
    """Shows the items in index order."""

    def fit(self, rows: tpgr.TrainingRows, seed: int) -> None:
        self.rows = rows

    def reset(self) -> None:
        self.remaining = list(range(len(self.rows.item_ids)))

    def observe(self, item: int, reward: float | None) -> None:
        self.remaining.remove(item)

    def choose(self, k: int) -> list[int]:
        return self.remaining[:k]


def run_comparison(policy: tpgr.Policy, ratings: Path, **options: Any) -> Any:
    study = tpgr.compare(ratings, methods=["random"], policies={"mine": policy}, **options)
    return study["methods"]["mine"]


@pytest.mark.filterwarnings("ignore::tpgr.Note")
@pytest.mark.parametrize("options", SIMULATOR_OPTIONS)
def test_a_policy_scores_the_same_in_compare(options: dict[str, Any], ratings: Path) -> None:
    env = SimulatorEnv(ratings, users="held-out", alpha=0.1, split_seed=3, **options)
    total = 0.0
    for user in range(env.users):
        env.reset(options={"user": user})
        for item in range(options["steps"]):
            _, reward, terminated, _, _ = env.step(item)
            total += reward if "simulator" in options else reward / options["steps"]
            if terminated:
                break
    policy = IndexOrderPolicy()
    result = run_comparison(policy, ratings, alpha=[0.1], split_seed=3, **options)
    assert result["reward"] == pytest.approx(total / env.users, abs=1e-5)
    assert policy.rows.item_ids == env.item_ids
    assert len(set(policy.rows.users)) == SimulatorEnv(ratings).users == 100 - env.users


@pytest.mark.parametrize("method", ["fit", "reset", "observe", "choose"])
def test_a_policy_exception_propagates(method: str, ratings: Path) -> None:
    policy = IndexOrderPolicy()
    setattr(policy, method, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_comparison(policy, ratings)


def test_a_policy_with_invalid_choices_is_skipped(ratings: Path) -> None:
    policy: Any = IndexOrderPolicy()
    policy.choose = lambda k: [0] * k
    assert "twice" in str(run_comparison(policy, ratings))
    for invalid_value in (["a"], None, [-1], [0.5]):
        policy.choose = lambda k, invalid_value=invalid_value: invalid_value
        assert f"it chose {invalid_value}" in run_comparison(policy, ratings)["skipped"]
    with pytest.raises(TypeError, match="mine.*fit"):
        run_comparison(policy.choose, ratings)


def test_invalid_calls_are_rejected(uniform_log: Path) -> None:
    env: Any = pickle.loads(pickle.dumps(SimulatorEnv(uniform_log, steps=1)))
    with pytest.raises(tpgr.InputError, match="reset before"):
        env.step(0)
    env.reset()
    for invalid_value in (-1, 4, 0.5, None, 2**70):
        with pytest.raises(tpgr.InputError, match="action"):
            env.step(invalid_value)
    env.step(0)
    with pytest.raises(tpgr.InputError, match="is over"):
        env.step(1)
    with pytest.raises(tpgr.InputError, match="no user 8"):
        env.reset(options={"user": 8})
    with pytest.raises(tpgr.InputError, match="3 actions; give 2"):
        SimulatorVectorEnv(uniform_log, 2).step([0, 0, 0])
    with pytest.raises(tpgr.InputError, match='requires simulator="tiring"'):
        SimulatorEnv(uniform_log, patience=2)
