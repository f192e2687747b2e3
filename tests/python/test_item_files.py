"""--item-columns and id files, through the command and the Python calls."""

import subprocess
from pathlib import Path

import pytest
from workspace import Workspace

import tpgr


def test_item_columns_takes_a_mapping(model: tpgr.Model) -> None:
    table = {"old": ["i1"], "new": ["i2"], "text": ["Renamed"]}
    updated = model.update(add=table, item_columns={"id": "new", "title": 3})
    lists = updated.recommend(k=1, only=table, item_columns={"id": 2, "title": None})
    assert (list(lists["item"]), list(lists["title"])) == (["i2"], ["Renamed"])


def test_the_result_of_recommend_is_an_id_table(model: tpgr.Model) -> None:
    first = model.recommend(k=5)
    assert model.filter(exclude=first).eligible_items == 85
    assert not set(first["item"]) & set(model.recommend(exclude=first)["item"])


def test_filter_takes_the_reading_options(model: tpgr.Model, tmp_path: Path) -> None:
    path = tmp_path / "ids.csv"
    path.write_text("old,new\ni1,i2\ni1,i3\ni1,i4,extra\n")
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        assert model.filter(only=path, item_columns="id=new", skip_bad_rows=True).eligible_items == 2


def test_the_command_reads_its_own_output_from_a_pipe(command: Path, tmp_path: Path) -> None:
    workspace = Workspace(command, tmp_path)
    workspace.train("--items", workspace.write("items", "slug,name", "hat,Hat", "cap,Cap", "belt,Belt"))
    output, _ = workspace.run("recommend", "model", "-k", 2)
    remaining = subprocess.check_output(
        [command, "recommend", "model", "--exclude", "-"], input=output, text=True, cwd=tmp_path
    )
    assert len(remaining.splitlines()) == 2
    assert workspace.update("--remove", workspace.write("shown", output))["removed"] == 2
