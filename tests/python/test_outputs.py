"""No interruption, mistyped path or concurrent writer destroys a file."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from serving.fixtures import ServerHarness
from workspace import QUICK_OPTIONS, Workspace, read_sections

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"


@pytest.fixture
def workspace(command: Path, ratings: Path, tmp_path: Path) -> Workspace:
    workspace = Workspace(command, tmp_path)
    shutil.copy(ratings, tmp_path / "log.csv")
    workspace.write("add.csv", "item", "second")
    workspace.train("log.csv")
    os.mkfifo(tmp_path / "pipe")
    return workspace


def read_until(process: subprocess.Popen, text: str) -> None:
    assert any(text in line for line in process.stderr), f"the command ended before printing {text!r}"


def wait_for_exit(process: subprocess.Popen) -> int:
    process.communicate()
    return process.returncode


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_train_keeps_the_model_and_a_checkpoint(
    workspace: Workspace, signal_number: int
) -> None:
    before = workspace.read_pair()
    process = workspace.start("train", "log.csv", "-o", "model", "--rounds=100000000", "--json")
    read_until(process, "learning from the logs")
    process.send_signal(signal_number)
    output = process.communicate()[0]
    assert process.returncode == 128 + signal_number
    assert json.loads(output)["stopped"] == "interrupted"
    after = workspace.read_pair()
    assert after.pop(".checkpoint") and after == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "pipe", "-o", "model"],
        ["update", "model", "-o", "model", "--add=pipe"],
        ["eval", "model", "pipe"],
    ],
)
def test_a_command_interrupted_while_reading_writes_nothing(
    workspace: Workspace, arguments: list[str]
) -> None:
    before = workspace.read_pair()
    process = workspace.start(*arguments)
    with open(workspace / "pipe", "w") as pipe:
        pipe.write("item\nfirst\n")
        pipe.flush()
        process.terminate()
    assert wait_for_exit(process) == 128 + signal.SIGTERM
    assert workspace.read_pair() == before


def test_an_interrupted_compare_keeps_the_earlier_report(workspace: Workspace) -> None:
    workspace.run("compare", "log.csv", "--methods=random", "--report=report.html")
    before = (workspace / "report.html").read_bytes()
    process = workspace.start("compare", "log.csv", "--methods=random,tpgr-paper", "--report=report.html")
    read_until(process, "paper")
    process.terminate()
    assert wait_for_exit(process) == 128 + signal.SIGTERM
    assert (workspace / "report.html").read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "log.csv", *QUICK_OPTIONS, "-o"],
        ["update", "model", "--add=add.csv", "-o"],
        ["compare", "log.csv", "--methods=random", "--report"],
    ],
)
def test_a_command_replaces_only_the_same_file_type(workspace: Workspace, arguments: list[str]) -> None:
    for source in (workspace / "log.csv", RELEASE / "sqlite" / "state.db", workspace / "model.users"):
        shutil.copyfile(source, workspace / "output")
        assert "--force" in workspace.run(*arguments, "output", status=2)[1]
        assert workspace.read_pair("output") == {"": source.read_bytes()}
    workspace.run(*arguments, "output", "--force")
    workspace.run(*arguments, "output")
    (workspace / "output").write_text("")
    workspace.run(*arguments, "output")


def test_train_keeps_a_file_of_another_kind_at_the_users_path(workspace: Workspace) -> None:
    workspace.copy("log.csv", "shop.users")
    assert "shop.users" in workspace.run("train", "log.csv", "-o", "shop", *QUICK_OPTIONS, status=2)[1]
    assert workspace.read_pair("shop") == {".users": (workspace / "log.csv").read_bytes()}


def test_force_only_marks_the_model(workspace: Workspace) -> None:
    workspace.train("log.csv", "--force", output="forced")
    forced, plain = workspace.read_pair("forced"), workspace.read_pair()
    assert read_sections(forced[""]) == read_sections(plain[""]) | {"model.forced": b"\1"}
    assert forced[".users"] == plain[".users"]


def check_replaces_only_the_same_file_type(save, path: Path) -> None:
    path.write_text("user,item\nu,i\n")
    with pytest.raises(tpgr.InputError, match="force=True"):
        save(path)
    assert path.read_text() == "user,item\nu,i\n"
    save(path, force=True)
    save(path)


def test_python_replaces_only_a_model_or_a_report(model: tpgr.Model, ratings: Path, tmp_path: Path) -> None:
    check_replaces_only_the_same_file_type(model.save, tmp_path / "model")
    check_replaces_only_the_same_file_type(
        tpgr.compare(ratings, methods="random").save_report, tmp_path / "report"
    )


def test_python_replaces_only_a_policy_or_an_export(harness: ServerHarness, tmp_path: Path) -> None:
    check_replaces_only_the_same_file_type(
        tpgr.TreePolicy.load(RELEASE / "policy.tree").save, tmp_path / "policy"
    )
    harness.start_server().connect().recommend()
    path = tmp_path / "export.csv"
    check_replaces_only_the_same_file_type(
        lambda *arguments, **options: tpgr.export_log(f"{harness.model}.state", *arguments, **options), path
    )
    assert path.stat().st_mode & 0o777 == 0o600


def test_concurrent_updates_in_place_both_apply(workspace: Workspace) -> None:
    files = workspace.list_files()
    first = workspace.start("update", "model", "-o", "model", "--add=pipe")
    with open(workspace / "pipe", "w") as pipe:
        second = workspace.start("update", "model", "-o", "./model", "--add=add.csv")
        second.stderr.readline()  # It is now waiting for the lock, or has run without it.
        pipe.write("item\nfirst\n")
    assert (wait_for_exit(first), wait_for_exit(second)) == (0, 0)
    model = tpgr.load(workspace / "model")
    assert "first" in model and "second" in model
    assert workspace.list_files() == files


@pytest.mark.parametrize(
    ("output", "arguments"),
    [("model", ["train", "log.csv", *QUICK_OPTIONS]), ("new", ["update", "model", "--add=add.csv"])],
)
def test_another_writer_stops_while_an_update_runs(
    workspace: Workspace, output: str, arguments: list[str]
) -> None:
    first = workspace.start("update", "model", "-o", output, "--add=pipe")
    with open(workspace / "pipe", "w") as pipe:
        assert "another process is writing" in workspace.run(*arguments, "-o", output, status=2)[1]
        workspace.train("log.csv", output="unrelated")
        pipe.write("item\nfirst\n")
    assert wait_for_exit(first) == 0 and "first" in tpgr.load(workspace / output)


def test_python_does_not_save_an_update_over_a_newer_model(workspace: Workspace) -> None:
    path = workspace / "model"
    loaded = tpgr.load(path)
    for item in ("i1", "i2"):
        loaded.update(remove=[item]).save(path)
    workspace.update("--add=add.csv")
    with pytest.raises(tpgr.InputError, match="replaced since"):
        loaded.update(remove=["i3"]).save(path)
    assert "second" in tpgr.load(path)
    loaded.save(path)
    assert "second" not in tpgr.load(path)


@pytest.mark.parametrize("replacement", ["other", "add.csv"])
def test_overwriting_a_loaded_model_file_has_no_effect(workspace: Workspace, replacement: str) -> None:
    workspace.train("log.csv", "--seed=1", output="other")
    script = f"""
import shutil, tpgr
model = tpgr.load("model")
before = model.recommend(k=90)["score"].tolist()
shutil.copyfile({replacement!r}, "model")
assert model.recommend(k=90)["score"].tolist() == before
"""
    environment = os.environ | {"PYTHONPATH": str(Path(os.path.abspath(tpgr.__file__)).parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=workspace.directory, env=environment, check=True)
