"""Estimates from logged decisions, through Python and the command line."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pytest
from serving.fixtures import ServerHarness

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")


@pytest.fixture(scope="module")
def decisions(model: tpgr.Model) -> Any:
    """Half of the decisions show the model's top item, which has a higher like rate than the others."""
    random = np.random.default_rng(2)
    top_item = model.session().recommend(1)[0].item
    items = np.where(random.random(2000) < 0.5, top_item, [f"i{n}" for n in random.integers(90, size=2000)])
    liked = random.random(2000) < np.where(items == top_item, 0.8, 0.3)
    propensity = 0.5 / 90 + 0.5 * (items == top_item)
    return pandas.DataFrame({"item": items, "propensity": propensity, "rating": np.where(liked, 5, 1)})


@pytest.fixture
def directory(model: tpgr.Model, decisions: Any, tmp_path: Path) -> Path:
    model.save(tmp_path / "model.tpgr")
    decisions.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path


def run_command(command: Path, directory: Path, line: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [command, *line.split()], cwd=directory, capture_output=True, text=True, check=False
    )


def test_frame_file_and_arrays_give_equal_estimates(
    command: Path, model: tpgr.Model, decisions: Any, directory: Path
) -> None:
    report = model.evaluate(log=decisions)
    expected = json.loads(run_command(command, directory, "eval model.tpgr --log log.csv --json").stdout)
    assert {**report, "notes": []} == {**expected, "notes": []}
    assert f"{report}\n" == run_command(command, directory, "eval model.tpgr --log log.csv").stdout
    for row in report["estimates"].values():
        assert abs(row["reward"]["mean"] - 0.6) < row["reward"]["ci95"] < 0.1

    rewards, weights = (decisions.rating - 3) / 2, (decisions.propensity > 0.5) / decisions.propensity
    from_arrays = tpgr.estimate_off_policy(rewards, weights)["estimates"]["snips"]["reward"]
    assert from_arrays == pytest.approx(report["estimates"]["snips"]["reward"])
    assert from_arrays["mean"] == pytest.approx(np.average(rewards, weights=weights))


def test_on_policy_decisions_have_weight_one(any_store_harness: ServerHarness) -> None:
    server = any_store_harness.start_server(explore=0.3)
    client = server.connect()
    for session_index in range(40):
        for _ in range(2):
            client.rate(client.recommend(session=f"s{session_index}", k=3), session_index % 3, 5).expect_ok()
    server.stop()
    state = any_store_harness.redis.url if any_store_harness.redis else f"{any_store_harness.model}.state"
    report = tpgr.load(any_store_harness.model).evaluate(log=state, wait=0, explore=0.3)
    assert (report["steps"], report["sessions"]) == (240, 40)
    assert report["effective_sample_size"] == pytest.approx(240)
    assert report["estimates"]["ips"]["reward"]["mean"] == pytest.approx(1 / 3, rel=1e-4)


def test_a_log_without_exploration_gives_no_estimate(model: tpgr.Model, decisions: Any) -> None:
    report = model.evaluate(log=decisions.assign(propensity=1.0))
    assert "no exploration" in report["refusal"]
    assert (report["estimates"], report["logged"], report["log"]["unexplored"]) == (None, None, 2000)


def test_promotion_test_accepts_and_rejects(
    command: Path, model: tpgr.Model, decisions: Any, directory: Path
) -> None:
    worse_model = model.update(remove=[model.session().recommend(1)[0].item])
    assert worse_model.evaluate(log=decisions, against=directory / "model.tpgr")["worse"]
    assert model.evaluate(log=decisions, against=worse_model)["promote"]
    result = run_command(command, directory, "eval model.tpgr --log log.csv --against model.tpgr")
    assert result.stdout.startswith("Promote: ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval model.tpgr", "either interaction data"),
        ("eval model.tpgr log.csv --log log.csv", "either interaction data"),
        ("eval model.tpgr log.csv --against model.tpgr", "are for --log"),
        ("eval model.tpgr --log log.csv -k 3", "are for interaction data"),
        ("eval model.tpgr --log log.csv --against model.tpgr --explore 0.1", "best lists"),
        ("update model.tpgr --log log.csv -o log.csv", "would overwrite"),
        ("update model.tpgr --log . -o log.csv", "would overwrite"),
    ],
)
def test_invalid_arguments_exit_with_status_2(
    command: Path, directory: Path, line: str, message: str
) -> None:
    result = run_command(command, directory, line)
    assert result.returncode == 2
    assert message in result.stderr


def test_arrays_are_validated_and_sessions_may_be_strings() -> None:
    ones = np.ones(200)
    assert tpgr.estimate_off_policy(ones, ones, sessions=[f"s{n % 40}" for n in range(200)])["sessions"] == 40
    with pytest.raises(tpgr.InputError, match="weights has 199 values"):
        tpgr.estimate_off_policy(ones, ones[1:])
    with pytest.raises(tpgr.InputError, match=r"rewards\[0\] is nan"):
        tpgr.estimate_off_policy([np.nan], [1])
    with pytest.raises(TypeError, match="both"):
        tpgr.estimate_off_policy(ones, ones, predicted=ones)
