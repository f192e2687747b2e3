"""Per-user data is stored in MODEL.users, never in the model file."""

import pickle
import re
import shutil
import signal
import stat
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from serving.fixtures import ServerHarness
from workspace import QUICK_OPTIONS, Workspace, read_sections

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"
HEADER = "user,item,rating"


@pytest.fixture
def workspace(command: Path, ratings: Path, tmp_path: Path) -> Workspace:
    workspace = Workspace(command, tmp_path)
    shutil.copy(ratings, tmp_path / "log.csv")
    workspace.write("new.csv", HEADER, "u0,fresh,5", "new_user,i1,1")
    workspace.write("add.csv", "item", "added")
    workspace.train("log.csv", "--holdout=0.25")
    return workspace


def assert_no_user_data(content: bytes) -> None:
    sizes = {name: len(value) for name, value in read_sections(content).items() if "users" in name}
    assert sizes == {"model.users.count": 8, "model.users.identity": 8, "model.users.erased_items": 0}


def read_texts(sections: dict[str, bytes], name: str) -> list[str]:
    ends = np.frombuffer(sections[f"{name}.ends"], "<u8").tolist()
    return [
        sections[f"{name}.bytes"][start:end].decode() for start, end in zip([0, *ends], ends, strict=False)
    ]


def read_events(path: Path) -> dict[str, list[tuple]]:
    """Returns each user's (item, value, time), with None for a missing value or time."""
    sections = read_sections(path.read_bytes())
    items = read_texts(sections, "users.item_ids")
    events = np.frombuffer(sections["users.events"], "<u4,<f4").tolist()
    times = np.frombuffer(sections["users.times"], "<f8").tolist() or [np.nan] * len(events)
    rows = [
        (items[item], *(None if np.isnan(number) else number for number in (value, time)))
        for (item, value), time in zip(events, times, strict=True)
    ]
    starts = np.frombuffer(sections["users.event_starts"], "<u8").tolist()
    return {user: rows[starts[n] : starts[n + 1]] for n, user in enumerate(read_texts(sections, "users.ids"))}


def download_model(harness: ServerHarness) -> bytes:
    with urllib.request.urlopen(f"http://127.0.0.1:{harness.start_server().port}/v1/model/file") as reply:
        return reply.read()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_model_file_has_no_user_data(workspace: Workspace, preset: str) -> None:
    (workspace / "model.users").chmod(0o644)
    workspace.train("log.csv", "--holdout=0.25", f"--preset={preset}")
    assert_no_user_data((workspace / "model").read_bytes())
    assert stat.S_IMODE((workspace / "model.users").stat().st_mode) == 0o600
    assert len(read_events(workspace / "model.users")) == 90
    evaluation = workspace.run_json("eval", "model", "log.csv")
    assert (evaluation["held_out"], evaluation["users"]) == (True, 30)


def test_the_users_file_keeps_values_times_and_repeats(workspace: Workspace) -> None:
    rows = ["ann,b,1,30", "bob,a,2.5,5", "ann,a,5,10", "ann,c,,20", "ann,a,4,30", "ann,a,4,30", "bob,b,5,6"]
    workspace.train(workspace.write("timed.csv", f"{HEADER},time", *rows))
    ann = [("a", 5, 10), ("c", None, 20), ("b", 1, 30), ("a", 4, 30), ("a", 4, 30)]
    bob = [("a", 2.5, 5), ("b", 5, 6)]
    assert read_events(workspace / "model.users") == {"ann": ann, "bob": bob}

    workspace.update("--data", workspace.write("late.csv", f"{HEADER},time", "bob,b,1,2", "cy,d,3,50"))
    workspace.update("--data", workspace.write("untimed.csv", HEADER, "ann,d,2"))
    expected = {"ann": [*ann, ("d", 2, None)], "bob": [("b", 1, 2), *bob], "cy": [("d", 3, 50)]}
    assert read_events(workspace / "model.users") == expected


def test_a_readded_item_loses_its_earlier_events(workspace: Workspace) -> None:
    workspace.update("--remove", workspace.write("ids", "i1"))
    workspace.update("--add", workspace.write("back.csv", "item", "i1"))
    workspace.update("--data", "new.csv")
    workspace.update("--data", workspace.write("more.csv", HEADER, "u0,i2,5"))
    events = read_events(workspace / "model.users")
    assert [user for user, rows in events.items() for item, *_ in rows if item == "i1"] == ["new_user"]


def test_a_model_works_without_its_users_file(workspace: Workspace) -> None:
    (workspace / "model.users").unlink()
    assert workspace.update("--add", "add.csv")["added"] == 1
    assert workspace.list_files("model*") == ["model"]
    assert (
        "model.users is missing" in workspace.run("update", "model", "-o", "x", "--data=new.csv", status=2)[1]
    )
    evaluation = workspace.run_json("eval", "model", "log.csv")
    assert evaluation["held_out"] is False and "model.users is missing" in evaluation["notes"][0]


@pytest.mark.parametrize("damage", ["another model's", "truncated", "empty"])
def test_a_mismatched_pair_is_rejected_but_recommends(workspace: Workspace, damage: str) -> None:
    workspace.train("log.csv", output="other")
    content = {"another model's": workspace.read_pair("other")[".users"], "empty": b""}
    (workspace / "model.users").write_bytes(content.get(damage, workspace.read_pair()[".users"][:1000]))
    before = workspace.read_pair()
    for edit in ("--data=new.csv", "--add=add.csv"):
        assert "model.users: " in workspace.run("update", "model", "-o", "model", edit, status=2)[1]
    assert "model.users: " in workspace.run("eval", "model", "log.csv", status=2)[1]
    assert workspace.read_pair() == before
    assert len(workspace.run_json("recommend", "model")["recommendations"]) == 10
    assert len(pickle.loads(pickle.dumps(tpgr.load(workspace / "model"))).session().recommend(3)) == 3


def test_recommend_does_not_open_the_users_file(workspace: Workspace) -> None:
    process = workspace.start("recommend", "model", prefix=("strace", "-f", "-e", "trace=%file"))
    _, trace = process.communicate()
    assert '"model"' in trace and "model.users" not in trace


def test_forget_rows_removes_an_earlier_users_file(workspace: Workspace) -> None:
    workspace.copy("model.users", "model.users.backup")
    workspace.train("log.csv", "--forget-rows")
    assert workspace.list_files("model*") == ["model", "model.users.backup"]
    assert_no_user_data((workspace / "model").read_bytes())
    assert "--forget-rows" in workspace.run_json("eval", "model", "log.csv")["notes"][0]


def test_a_symbolic_link_shares_its_targets_users_file(workspace: Workspace) -> None:
    (workspace / "link").symlink_to("model")
    workspace.run("update", "link", "-o", "link", "--data=new.csv")
    assert workspace.list_files("link*") == ["link"] and "new_user" in read_events(workspace / "model.users")


def test_a_download_takes_the_users_file_of_its_ancestor(workspace: Workspace, command: Path) -> None:
    workspace.write(
        "decisions.csv", "item,propensity,rating", *(f"i{n},0.01,{1 + n % 5}" for n in range(2, 90))
    )
    workspace.run("update", "model", "-o", "edited", "--log=decisions.csv", "--add=add.csv")
    harness = ServerHarness(command, workspace / "edited", workspace.directory)
    try:
        (workspace / "learned").write_bytes(download_model(harness))
    finally:
        harness.daemons[0].stop()
    assert_no_user_data((workspace / "learned").read_bytes())
    workspace.copy("model.users", "learned.users")
    report = workspace.run_json("update", "learned", "-o", "new", "--data=new.csv", "--log=decisions.csv")
    assert (report["rows"], report["log"]["used"]) == (2, 88)


@pytest.mark.parametrize("name", ["ratings", "counts", "paper", "likes"])
def test_a_format_1_model_moves_its_rows_to_the_users_file(
    workspace: Workspace, command: Path, name: str
) -> None:
    harness = ServerHarness(command, RELEASE / f"{name}.tpgr", workspace.directory)
    try:
        download = download_model(harness)
    finally:
        harness.daemons[0].stop()
    assert_no_user_data(download)
    workspace.run("update", "model.tpgr", "-o", "model.tpgr")
    assert harness.model.read_bytes() == download
    assert (workspace / "model.tpgr.users").exists() == (name != "likes")  # That one has --forget-rows.
    if name == "likes":
        return
    evaluation = workspace.run_json("eval", "model.tpgr", RELEASE / "ratings.csv")
    assert evaluation == workspace.run_json("eval", RELEASE / f"{name}.tpgr", RELEASE / "ratings.csv")
    if name == "ratings":
        workspace.run("update", "model.tpgr", "-o", "model.tpgr", "--data=new.csv")
        rows = [line.split(",") for line in (RELEASE / "ratings.csv").read_text().splitlines()]
        expected = [(item, float(rating), None) for user, item, rating, _ in rows if user == "u0"]
        assert read_events(workspace / "model.tpgr.users")["u0"] == [*expected, ("fresh", 5, None)]


def test_a_pickle_includes_the_users(workspace: Workspace) -> None:
    content = pickle.dumps(tpgr.load(workspace / "model"))
    (workspace / "model.users").unlink()
    model = pickle.loads(content)
    assert model.evaluate(workspace / "log.csv")["users"] == 30
    assert model.update(data=workspace / "new.csv").report["rows"] == 2


def test_a_loaded_model_keeps_its_users_when_the_pair_is_replaced(workspace: Workspace) -> None:
    model = tpgr.load(workspace / "model")
    workspace.train("log.csv")
    assert model.evaluate(workspace / "log.csv")["users"] == 30


@pytest.mark.parametrize("crash_points", [[1], [2], [3], [3, 1], [3, 2], [3, 3]])
def test_a_crash_between_the_writes_leaves_a_usable_pair(
    workspace: Workspace, crash_points: list[int]
) -> None:
    """For each n in `crash_points`, a save is killed on entering its n-th rename call."""
    for seed, rename_number in enumerate(crash_points, 1):
        tracer = ("strace", "-e", "trace=/^rename", "-e", f"inject=/^rename:signal=KILL:when={rename_number}")
        options = ["--holdout=0.25", f"--seed={seed}", "--time-limit=1000", *QUICK_OPTIONS]
        process = workspace.start("train", "log.csv", "-o", "model", *options, prefix=tracer)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        assert workspace.run_json("eval", "model", "log.csv")["users"] == 30
    assert workspace.update("--data", "new.csv")["rows"] == 2
    assert workspace.list_files("model*") == ["model", "model.users"]


def test_the_catalog_order_does_not_reveal_the_first_users_history(tmp_path):
    def read_item_ids(model):
        model.save(tmp_path / "model")
        return re.findall(
            r"i\d+",
            read_sections((tmp_path / "model").read_bytes())["model.catalog.ids.texts.bytes"].decode(),
        )

    rows = [(f"u{user}", f"i{(user * 7 + step) % 60}") for user in range(30) for step in range(12)]
    added = [("new", f"i{item}") for item in range(60, 72)] + [
        ("other", f"i{item}") for item in range(72, 84)
    ]
    orders = [
        read_item_ids(tpgr.train(rows[::step], rounds=1, episodes=1).update(data=added[::step]))
        for step in (1, -1)
    ]
    assert len(orders[0]) == 84 and orders[0] == orders[1]
