"""The Python calls return the same results as the command."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tpgr


def run_command(command: Path, *arguments: object, **options: object) -> str:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return subprocess.run(
        [command, *map(str, arguments), *flags], capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def model_path(model: tpgr.Model, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("parity") / "model.tpgr"
    model.save(path)
    return path


@pytest.mark.parametrize(
    "extra_options", [{"holdout": 0.2, "learning_rate": 0.01}, {"preset": "paper", "scale": "0:5"}]
)
def test_train_matches_the_command(
    command: Path, ratings: Path, titles: Path, quick: Any, extra_options: Any, tmp_path: Path
) -> None:
    output = run_command(
        command, "train", ratings, "--json", output=tmp_path / "a", items=titles, **quick, **extra_options
    )
    model = tpgr.train(ratings, items=titles, threads=1, **quick, **extra_options)
    model.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert model.report is not None
    assert model.report | {"seconds": 0} == json.loads(output) | {"seconds": 0}


def test_update_matches_the_command(
    command: Path, model: tpgr.Model, model_path: Path, tmp_path: Path
) -> None:
    (removed_ids := tmp_path / "gone.txt").write_text("i1\ni2\n")
    output = run_command(command, "update", model_path, "--json", output=tmp_path / "a", remove=removed_ids)
    updated = tpgr.update(model, remove=removed_ids)
    updated.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert updated.report == json.loads(output)
    assert "i1" in model and "i1" not in updated


def test_recommend_matches_the_command(
    command: Path, model: tpgr.Model, model_path: Path, ratings: Path
) -> None:
    output = run_command(
        command, "recommend", model_path, "--json", "-k", 3, history=ratings, explore=0.5, where="genre=jazz"
    )
    rows = json.loads(output)["recommendations"]
    columns = model.recommend(ratings, k=3, explore=0.5, filter=model.filter(where={"genre": "jazz"}))
    assert list(columns) == list(rows[0]) and len(rows) == 360
    for name, column in columns.items():
        assert column.tolist() == np.array([row[name] for row in rows], column.dtype).tolist()


def test_reports_match_the_command(command: Path, model_path: Path, ratings: Path) -> None:
    model = tpgr.load(model_path)
    assert model.info() == json.loads(run_command(command, "inspect", model_path, "--json"))
    assert tpgr.inspect(ratings) == json.loads(run_command(command, "inspect", ratings, "--json"))
    with pytest.warns(tpgr.Note, match="holdout") as notes:
        assert f"{model.evaluate(ratings, k=5)}\n" == run_command(
            command, "eval", model_path, ratings, "-k", 5
        )
    assert notes[0].filename == __file__
    groups = json.loads(run_command(command, "tree", model_path, "--json"))["children"]
    assert [group["items"] for group in model.tree()["children"]] == [group["items"] for group in groups]


def test_compare_matches_the_command(command: Path, ratings: Path, tmp_path: Path) -> None:
    (config := tmp_path / "study.toml").write_text("steps = 8\nalpha = 0.2\n")
    output = run_command(command, "compare", ratings, "--json", config=config, methods="random,ease", alpha=0)
    study = tpgr.compare(
        ratings, config=config, methods=["random", "ease"], alpha=0, report=tmp_path / "a.html"
    )
    assert study["record"] == json.loads(output)["record"]
    assert study["methods"]["ease"]["reward"] == json.loads(output)["methods"]["ease"]["reward"]
    assert "ease" in str(study) and '"title":"ratings.csv"' in (tmp_path / "a.html").read_text()
    assert study._repr_html_().count("<") == 2
    with pytest.raises(tpgr.InputError, match="overwrite"):
        tpgr.compare(ratings, report=ratings)


def test_errors_match_the_command(command: Path, tmp_path: Path) -> None:
    (bad_log := tmp_path / "bad.csv").write_bytes(b"user,item,rating\na,b,4\nc,d,5\ne,f,caf\xe9\n")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        subprocess.run([command, "train", bad_log, "-o", tmp_path / "m"], capture_output=True, check=True)
    with pytest.raises(ValueError, match=r"bad\.csv:4") as error:
        tpgr.train(bad_log)
    assert error.type is tpgr.InputError
    command_message = failure.value.stderr.decode(errors="replace")
    assert "--encoding" in command_message and "encoding=" in str(error.value)
    # Only the syntax of the suggested option differs.
    assert command_message.partition("--encoding")[0] == f"tpgr: {error.value}".partition("encoding=")[0]


def test_python_m_runs_the_command(command: Path) -> None:
    environment = os.environ | {"PATH": str(command.parent)}
    output = subprocess.check_output([sys.executable, "-m", "tpgr", "--version"], env=environment, text=True)
    assert output == f"tpgr {tpgr.__version__}\n"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sead": 1}, TypeError, "'sead'; the options are preset, seed"),
        ({"seed": 1.5}, TypeError, "seed has type float; give an int"),
        ({"seed": 10**30}, tpgr.InputError, "seed does not fit"),
        ({"holdout": "half"}, TypeError, "holdout has type str"),
        ({"holdout": float("nan")}, tpgr.InputError, "from 0 to 0.9"),
        ({"forget_rows": "no"}, TypeError, "True or False"),
        ({"preset": "best"}, tpgr.InputError, "one of default"),
        ({"progress": "yes"}, TypeError, "progress has type str"),
        ({"columns": {"user": "shopper"}}, tpgr.InputError, "shopper"),
        ({"scale": (2, 4)}, tpgr.InputError, "outside the scale 2 to 4"),
    ],
)
def test_invalid_options_are_rejected(
    ratings: Path, options: Any, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        tpgr.train(ratings, **options)
