"""Files stored by each release load completely. tests/released/write_fixtures.py wrote them."""

import json
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from serving.client import get_item_ids
from serving.fixtures import ServerHarness
from serving.processes import wait_until
from workspace import read_sections

import tpgr

RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
HISTORY = [("i0", 1), ("i3", 1), ("i4", None)]


def run_command(*arguments):
    return subprocess.check_output([str(argument) for argument in arguments], text=True).splitlines()


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_has_the_same_description_tree_and_scores(command, name):
    expected, model = EXPECTED["models"][name], tpgr.load(RELEASE / name)
    info = model.info()
    assert info["options"].pop("dimensions") == 64
    assert {key: info[key] for key in expected["info"]} == expected["info"]
    assert run_command(command, "tree", RELEASE / name, "--csv") == expected["tree"]
    scores = {entry.item: entry.score for entry in model.session(HISTORY).recommend(5)}
    assert scores == pytest.approx(expected["scores"], abs=1e-3)


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_saving_a_model_keeps_every_section_about_items(tmp_path, name):
    """A reader that overlooked an optional section would still load the file."""
    tpgr.load(RELEASE / name).save(tmp_path / name)
    saved = read_sections((tmp_path / name).read_bytes())
    for section, content in read_sections((RELEASE / name).read_bytes()).items():
        assert section.startswith("model.users.") or saved.get(section) == content, section


@pytest.mark.filterwarnings("ignore::tpgr.Note")
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_model_keeps_its_users_and_their_interactions(tmp_path, is_saved_again):
    model = tpgr.load(RELEASE / "ratings.tpgr")
    if is_saved_again:
        model.save(tmp_path / "model.tpgr")
        model = tpgr.load(tmp_path / "model.tpgr")
    assert model.evaluate(RELEASE / "ratings.csv")["held_out"] is False
    updated = model.update(data={"user": ["u0", "new"], "item": ["i0", "i1"], "rating": [5, 1]})
    assert updated.info()["users"] == 61
    # Only the stored interactions say that a user who likes these two likes every third item.
    assert all(int(entry.item[1:]) % 3 == 0 for entry in updated.session({"i0": 5, "i3": 5}).recommend(3))


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_state_keeps_its_sessions_log_and_promoted_model(command, tmp_path, store, request):
    harness, expected = ServerHarness(command, RELEASE / "ratings.tpgr", tmp_path), EXPECTED[store]
    request.addfinalizer(lambda: [daemon.stop() for daemon in reversed(harness.daemons)])
    if store == "sqlite":
        address = shutil.copytree(RELEASE / "sqlite", f"{harness.model}.state")
    else:
        shutil.copy(RELEASE / "redis.rdb", tmp_path / "dump.rdb")
        address = harness.use_redis(appendonly="no").url
        run_command("redis-cli", "-u", address, "CONFIG", "SET", "appendonly", "yes")
        wait_until(lambda: "aof_rewrite_in_progress:0" in run_command("redis-cli", "-u", address, "INFO"))

    def export_released_columns():
        return [line.rpartition(",")[0] for line in run_command(command, "log", address, "--wait=1")]

    assert export_released_columns() == expected["log"]

    api = harness.start_server("--retention-days=36500", explore=0.05).connect()
    assert {path: api.send("GET", path).expect_ok() for path in expected["routes"]} == expected["routes"]
    for session, history in expected["histories"].items():
        assert api.get_history(session) == [tuple(row) for row in history]
    assert api.post("events", id="e1", session="rater", item="i1", rating=4).expect_ok() == {"changed": False}
    slate = api.recommend(session="rater", k=40)
    assert {f"i{item}" for item in range(40)} - set(get_item_ids(slate)) == {
        "i8",
        *dict(api.get_history("rater")[:4]),
    }
    assert set(export_released_columns()) > set(expected["log"])
    rolled_back = api.send("POST", "/v1/model/rollback").expect_ok()
    assert rolled_back["model"] == expected["routes"]["/v1/model"]["previous"]


@pytest.mark.filterwarnings("ignore::tpgr.Note")
def test_pickles_and_the_policy_file_load():
    objects, expected = pickle.loads((RELEASE / "objects.pickle").read_bytes()), EXPECTED["pickles"]
    assert objects["model"].report == expected["report"]
    assert objects["model"].evaluate(RELEASE / "ratings.csv")["held_out"] is False
    assert list(objects["session"].history) == HISTORY
    assert len(objects["session"].recommend(5, filter=objects["filter"])) == 5
    assert objects["filter"].eligible_items == expected["eligible_items"]
    entries = [[entry.item, entry.score, entry.probability, entry.title] for entry in objects["entries"]]
    assert entries == expected["entries"]
    assert str(objects["comparison"]) == expected["comparison"]
    for policy in (objects["policy"], tpgr.TreePolicy.load(RELEASE / "policy.tree")):
        assert policy.act(np.linspace(-1, 1, 9)[:, None]).tolist() == expected["actions"]
