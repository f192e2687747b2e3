"""A row that is given twice is learned once. The tests use counts, where a duplicate changes the sum."""

import gzip
from pathlib import Path

import pytest
from workspace import Workspace

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")


@pytest.fixture(params=["user,item,plays", "user,item,plays,time"])
def header(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def rows(header: str) -> list[str]:
    """600 rows over 30 users and 23 items. The first 300 are the training log."""
    time = ",{}" if header.endswith("time") else ""
    return [f"u{n % 30},i{n * n % 47 % 23},{1 + n % 7 * (n % 11)}{time.format(n)}" for n in range(600)]


@pytest.fixture
def workspace(command: Path, tmp_path: Path, header: str, rows: list[str]) -> Workspace:
    workspace = Workspace(command, tmp_path)
    workspace.train(workspace.write("log.csv", header, *rows[:300]))
    workspace.write("new.csv", header, *rows[300:400])
    return workspace


def get_recommendations(workspace: Workspace, name: str = "model") -> str:
    return workspace.run("recommend", name, "--history=log.csv")[0]


def test_a_file_given_again_is_skipped(workspace: Workspace) -> None:
    assert workspace.update("--data=new.csv")["rows"] > 0
    expected = workspace.read_pair()
    (workspace / "renamed.gz").write_bytes(gzip.compress((workspace / "new.csv").read_bytes()))
    for name, row_count in (("new.csv", 100), ("renamed.gz", 100), ("log.csv", 300)):
        report = workspace.update("--data", name)
        assert report["rows"] == 0 and f"has learned from them: {row_count};" in report["notes"][0]
        assert workspace.read_pair() == expected


def test_force_counts_a_file_again(workspace: Workspace) -> None:
    before = get_recommendations(workspace)
    assert workspace.update("--data=log.csv", "--force")["rows"] > 0
    assert get_recommendations(workspace) != before


def test_a_grown_file_adds_only_its_new_rows(workspace: Workspace, header: str, rows: list[str]) -> None:
    workspace.run("update", "model", "-o", "expected", "--data=new.csv")
    for start, end in ((300, 400), (400, 600)):
        if start > 300:
            part = workspace.write("part.csv", header, *rows[start:end])
            workspace.run("update", "expected", "-o", "expected", "--data", part)
        workspace.update("--data", workspace.write("grown.csv", header, *rows[:end]))
        assert get_recommendations(workspace) == get_recommendations(workspace, "expected")


def test_a_new_row_that_repeats_a_pair_adds_up(workspace: Workspace, header: str, rows: list[str]) -> None:
    repeat = rows[0].removesuffix(",0") + (",1000" if header.endswith("time") else "")
    assert workspace.update("--data", workspace.write("repeat.csv", header, repeat))["rows"] == 1


def test_held_out_users_join_when_the_training_log_is_given(workspace: Workspace) -> None:
    workspace.train("log.csv", "--holdout=0.2")
    report = workspace.update("--data=log.csv")
    assert report["model"]["users"] == 30 and "has learned from them: 240;" in report["notes"][0]


@pytest.mark.parametrize("header", ["user,item,plays,time"])
def test_overlapping_exports_add_each_event_once(workspace: Workspace, header: str, rows: list[str]) -> None:
    workspace.run("update", "model", "-o", "expected", "--data=new.csv")
    workspace.update("--data", workspace.write("window.csv", header, *reversed(rows[200:400])))
    assert get_recommendations(workspace) == get_recommendations(workspace, "expected")


def test_a_table_given_again_is_skipped(workspace: Workspace) -> None:
    table = {"user": ["u1", "u2"], "item": ["i1", "i2"], "plays": [3, 4]}
    once = tpgr.load(workspace / "model").update(data=table)
    assert (once.report["rows"], once.update(data=table).report["rows"]) == (2, 0)


def test_a_format_1_model_rejects_its_training_counts(command: Path, tmp_path: Path) -> None:
    release = Path(__file__).parents[1] / "released" / "0.1.0"
    workspace = Workspace(command, tmp_path)
    update = ["update", release / "counts.tpgr", "-o", "new", "--data", release / "ratings.csv"]
    assert "added twice" in workspace.run(*update, status=2)[1]
    workspace.run(*update, "--force")


def test_a_copy_in_the_same_command_is_skipped(workspace: Workspace, header: str, rows: list[str]) -> None:
    workspace.copy("log.csv", "copy.csv")
    workspace.train("log.csv", "copy.csv", output="twice")
    assert (workspace / "twice").read_bytes() == (workspace / "model").read_bytes()
    workspace.write("grown.csv", header, *rows[:350])
    assert workspace.run_json("inspect", "grown.csv", "log.csv")["rows"] == 350


def test_each_of_several_training_files_is_recognized(workspace: Workspace) -> None:
    workspace.train("log.csv", "new.csv")
    assert [workspace.update("--data", name)["rows"] for name in ("log.csv", "new.csv")] == [0, 0]


@pytest.mark.parametrize("has_times", [False, True])
def test_a_table_of_decisions_that_has_grown_counts_its_earlier_rows_once(model, has_times):
    def make_table(first, last):
        rows = range(first, last)
        table = {
            "session": [f"s{row % 50}" for row in rows],
            "item": [f"i{row * 7 % 89}" for row in rows],
            "rating": [1 + row % 5 for row in rows],
            "propensity": [0.1 for _ in rows],
        }
        return table | ({"time": [1_700_000_000 + row for row in rows]} if has_times else {})

    learned = model.update(log=make_table(0, 200))
    rolling_export = [(100, (100, 200))] if has_times else []
    for first, expected in [(0, (200, 100)), (200, (0, 300)), *rolling_export]:
        counts = learned.update(log=make_table(first, first + 300)).report["log"]
        assert (counts["already_learned"], counts["used"]) == expected


def test_counts_without_times_are_rejected_in_another_order():
    rows = [(f"u{user}", f"i{(user * 7 + step) % 40}", 1 + step) for user in range(30) for step in range(8)]
    model = tpgr.train(rows, feedback="counts", rounds=1, episodes=1)
    with pytest.raises(tpgr.InputError, match="added twice"):
        model.update(data=rows[:50:-1])
    assert model.update(data=rows[:50:-1], force=True).report["rows"] == len(rows) - 51
