"""The command reads Parquet through the `tpgr-parquet` script, exactly as Python reads it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workspace import Workspace

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

ROW_COUNT = 2000
ITEM_COUNT = 25
KILL_DURING_LARGE_RESPONSE = """
import os, socket
def send_half(connection, buffer, send_all=socket.socket.sendall):
    content = bytes(buffer)
    if len(content) == 8 * 2000:
        send_all(connection, content[:8000])
        os.kill(os.getpid(), 9)
    send_all(connection, content)
socket.socket.sendall = send_half
"""


def install_script(directory: Path, preamble: str = "") -> None:
    """Writes the console script of pyproject.toml, as pip does."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [(name, entry_point)] = project["scripts"].items()
    module, function = entry_point.split(":")
    (directory / name).write_text(
        f"#!{sys.executable}\nimport sys\nsys.path[:] = {sys.path!r}\n{preamble}\n"
        f"from {module} import {function}\n{function}()\n"
    )
    (directory / name).chmod(0o755)


@pytest.fixture(scope="module")
def installed_command(command: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return Path(shutil.copy(command, tmp_path_factory.mktemp("scripts")))


@pytest.fixture
def workspace(installed_command: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Workspace:
    install_script(installed_command.parent)
    monkeypatch.chdir(tmp_path)
    return Workspace(installed_command, tmp_path)


@pytest.fixture
def log(workspace: Workspace) -> pd.DataFrame:
    """Also written to log.parquet. Pairs repeat within a second, so microseconds determine their order."""
    random = np.random.default_rng(5)
    times = pd.to_datetime(1_700_000_000_000_000 + random.permutation(ROW_COUNT), unit="us", utc=True)
    frame = pd.DataFrame(
        {
            "user": 2**62 + random.integers(0, 40, ROW_COUNT),
            "item": random.integers(0, ITEM_COUNT, ROW_COUNT),
            "rating": random.integers(1, 11, ROW_COUNT) / 2,
            "time": times.tz_convert("Asia/Tokyo"),
        }
    )
    frame.to_parquet(workspace / "log.parquet")
    return frame


def train_model(data: object, **options: Any) -> tpgr.Model:
    return tpgr.train(data, rounds=2, episodes=8, steps=2, threads=1, **options)


def assert_same_model(workspace: Workspace, expected: tpgr.Model) -> None:
    expected.save(workspace / "expected")
    assert workspace.read_pair() == workspace.read_pair("expected")


@pytest.mark.parametrize(
    "convert",
    [
        lambda log: log,
        lambda log: log.set_index(["user", "item"]),
        lambda log: log.astype({"user": "uint64", "item": "int32", "rating": "float32"}),
        lambda log: log.assign(
            user=log["user"].astype(str).str.encode("ascii"),
            item=(log["item"].astype(str) + ',"é"\n').astype("category"),
            rating=log["rating"] > 2,
            unused=[{"a": [1.5]}] * ROW_COUNT,
        ),
    ],
)
def test_a_log_trains_like_its_data_frame(workspace: Workspace, log: pd.DataFrame, convert: Any) -> None:
    convert(log).to_parquet("any name;$x", row_group_size=300)
    workspace.train("any name;$x")
    assert_same_model(workspace, train_model(convert(log)))
    assert tpgr.inspect("any name;$x")["rows"] == ROW_COUNT


def test_several_files_and_partitioned_directories(workspace: Workspace, log: pd.DataFrame) -> None:
    log[:700].astype({"item": "int32"}).to_parquet("a.parquet")
    log[700:].iloc[:, ::-1].to_parquet("b.parquet")
    workspace.train("a.parquet", "b.parquet")
    assert_same_model(workspace, train_model(log))
    assert tpgr.inspect(["a.parquet", "b.parquet"]) == tpgr.inspect(log)

    log.to_parquet("export", partition_cols=["item"])
    (workspace / "export/_SUCCESS").touch()
    report = workspace.run_json("inspect", "export")
    assert report["files"][0].startswith("export: Parquet; user=user, item=item")
    assert {**report, "files": []} == tpgr.inspect("export") == tpgr.inspect(log)


def test_files_that_do_not_form_one_table(workspace: Workspace, log: pd.DataFrame) -> None:
    log.to_csv("log.csv")
    log.astype({"item": str}).to_parquet("text.parquet")
    log.drop(columns="rating").to_parquet("likes.parquet")
    for first_path, message in [
        ("log.csv", "log.csv: not Parquet"),
        ("./log.parquet", "given twice"),
        ("text.parquet", "files disagree"),
        ("likes.parquet", '"rating" has a missing value'),
        ("missing.parquet", "no such file"),
    ]:
        assert message in workspace.run("inspect", first_path, "log.parquet", status=2)[1]


def test_item_files_vectors_and_trees(workspace: Workspace, log: pd.DataFrame) -> None:
    ids = np.arange(ITEM_COUNT)
    index = pd.RangeIndex(ITEM_COUNT, name="item")
    tables = {
        "items": pd.DataFrame(
            {"title": [f"T{id}" for id in ids], "tags": [[id % 2, 7] for id in ids]}, index
        ),
        "vectors": pd.DataFrame({"embedding": np.random.default_rng(6).random((25, 3)).tolist()}, index),
        "tree": pd.DataFrame({"path": [["ab"[id % 2], "cd"[id // 13]] for id in ids]}, index),
    }
    for role, table in tables.items():
        table.to_parquet(role)
    for role in ("vectors", "tree"):
        workspace.train("log.parquet", "--items=items", f"--{role}={role}")
        expected = train_model(log, **{name: tables[name] for name in ("items", role)})
        assert_same_model(workspace, expected)
    assert len(expected.tree(1)["children"]) == 2
    assert expected.filter(where="tags=1").eligible_items == ITEM_COUNT // 2


def test_histories_id_files_and_decisions(workspace: Workspace, log: pd.DataFrame) -> None:
    model = train_model(log)
    model.save("model")
    history = pa.table({"user": [2**62 + 1] * 2, "item": [1, 2], "rating": [5, None]})
    pq.write_table(history, "history.parquet")
    pd.DataFrame({"item": range(6)}).to_parquet("only.parquet")
    output, _ = workspace.run("recommend", "model", "--history=history.parquet", "--only=only.parquet")
    expected = model.recommend(history, only=range(6))
    assert [line.split(",")[:3:2] for line in output.splitlines()[1:]] == [
        [str(2**62 + 1), str(item)] for item in expected["item"]
    ]

    decisions = log[["item", "rating"]][:300].assign(propensity=1 / ITEM_COUNT)
    (workspace / "decisions").mkdir()
    decisions.to_parquet("decisions/part-0")
    assert (
        workspace.run_json("eval", "model", "--log=decisions")["log"] == model.evaluate(log=decisions)["log"]
    )


def test_an_unnamed_text_index_holds_item_ids(workspace: Workspace) -> None:
    pd.DataFrame({"title": ["Tea", "Figs"]}, index=["t", "f"]).to_parquet("items.parquet")
    model = train_model({"user": [1, 1], "item": ["t", "f"]}, items="items.parquet")
    assert {entry.item: entry.title for entry in model.session().recommend()} == {"t": "Tea", "f": "Figs"}


def test_a_killed_script_stops_the_command(workspace: Workspace, log: pd.DataFrame) -> None:
    install_script(workspace.command.parent, KILL_DURING_LARGE_RESPONSE)
    output, errors = workspace.run("inspect", "log.parquet", "--skip-bad-rows", status=1)
    assert not output and "tpgr-parquet failed or was killed" in errors


def test_corrupt_files_stop_the_command(workspace: Workspace, log: pd.DataFrame) -> None:
    log.to_parquet("log.parquet", row_group_size=1000)
    content = bytearray((workspace / "log.parquet").read_bytes())
    (workspace / "truncated.parquet").write_bytes(content[:-100])
    offset = pq.read_metadata("log.parquet").row_group(1).column(1).data_page_offset
    content[offset : offset + 16] = b"\xff" * 16
    (workspace / "corrupt.parquet").write_bytes(content)
    for name in ("truncated.parquet", "corrupt.parquet"):
        output, errors = workspace.run("inspect", name, "--skip-bad-rows", status=2)
        assert not output and f"{name}: not readable as Parquet" in errors


def test_a_file_that_is_replaced_between_columns(log: pd.DataFrame) -> None:
    source = tpgr._tables.as_source("log.parquet", "data")
    log[::-1].to_parquet("new.parquet", index=False)
    os.replace("new.parquet", "log.parquet")
    with pytest.raises(tpgr.InputError, match="overwritten while it was being read"):
        tpgr.inspect(source)


def test_missing_pyarrow_or_script(workspace: Workspace, log: pd.DataFrame) -> None:
    install_script(workspace.command.parent, "sys.modules['pyarrow'] = None")
    assert "Parquet needs pyarrow; run `pip install" in workspace.run("inspect", "log.parquet", status=2)[1]
    workspace.command.with_name("tpgr-parquet").unlink()
    assert "log.parquet: Parquet, which only" in workspace.run("inspect", "log.parquet", status=2)[1]


def test_the_script_is_found_beside_a_launcher(
    command: Path, workspace: Workspace, log: pd.DataFrame
) -> None:
    """In a wheel that auditwheel has repaired, only argv[0] is in the scripts directory."""
    output = subprocess.check_output(
        [workspace.command, "inspect", "log.parquet", "--json"], executable=command
    )
    assert json.loads(output)["rows"] == ROW_COUNT
