"""Inputs that are easy to get wrong are either read correctly or rejected."""

import io
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

import tpgr
from tpgr.envs import SimulatorVectorEnv

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

BY_ITEM = pd.DataFrame({"item": ["i1", "i2"], "rating": [5, 1]}).set_index("item").rating


def test_another_kind_of_file_is_rejected_as_a_checkpoint(
    model: tpgr.Model, ratings: Path, tmp_path: Path
) -> None:
    (log := tmp_path / "keep.csv").write_bytes(ratings.read_bytes())
    model.save(saved := tmp_path / "saved.tpgr")
    for path in (log, saved):
        before = path.read_bytes()
        with pytest.raises(tpgr.InputError, match="not a checkpoint"):
            tpgr.train(log, checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend({1: ["i1", "i2"], 2: ["i3", "i4"]}), "model.session"),
        (lambda model: model.recommend([("i1", 5), ("i2", 2)]), "model.session"),
        (lambda model: model.recommend([{"user": 1, "item": "i1"}]), "list of dicts"),
        (lambda model: model.recommend(filter="genre=jazz"), "Model.filter"),
        (lambda model: model.session().recommend(filter={"genre": "jazz"}), "Model.filter"),
        (lambda model: model.session(318), "list of ids"),
        (lambda model: model.filter(exclude=BY_ITEM), "named index"),
        (lambda model: model.filter(where={"genre": None}), "holds None"),
        (lambda model: tpgr.compare("log.csv", policies=[object()]), "give a dict"),  # type: ignore[arg-type]
        (lambda model: tpgr.train(None), "data is None"),
        (lambda model: tpgr.inspect(io.StringIO("a,b")), "open file"),
    ],
)
def test_type_errors_name_the_expected_form(
    model: tpgr.Model, call: Callable[[Any], object], message: str
) -> None:
    with pytest.raises(TypeError, match=message):
        call(model)


def test_pandas_values_in_a_session(model: tpgr.Model) -> None:
    assert model.session(BY_ITEM).history == [("i1", 5), ("i2", 1)]
    missing: Any = pd.NA
    assert model.session({"i1": missing}).history == [("i1", None)]


def test_a_filter_reads_its_ids_once(model: tpgr.Model, tmp_path: Path) -> None:
    (path := tmp_path / "only.txt").write_text("i1\ni2\n")
    item_filter = model.filter(only=path, exclude=iter(["i2"]))
    path.write_text("i3\n")
    assert model.recommend(filter=item_filter)["item"].tolist() == ["i1"]
    unpickled_model, unpickled_filter = pickle.loads(pickle.dumps((model, item_filter)))
    assert [entry.item for entry in unpickled_model.session().recommend(filter=unpickled_filter)] == ["i1"]
    with pytest.raises(tpgr.InputError, match="another model"):
        unpickled_model.recommend(filter=item_filter)


def test_integral_floats_empty_results_and_documented_examples(
    ratings: Path, quick: Any, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    log = pd.read_csv(ratings)
    log["item"] = log["item"].str[1:].astype(int)
    movies = pd.DataFrame({"item": range(90), "genres": "Comedy", "year": [1995.0, 1996.5, 1997.0] * 30})
    model = tpgr.train(log, items=movies, **quick)
    assert model.filter(where={"year": [1995.0, 1996.5]}).eligible_items == 60
    empty = model.recommend(filter=model.filter(only=[]))["item"]
    assert len(empty) == 0 and empty.dtype == np.int64

    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    log.to_csv("ratings.csv", index=False)
    movies.to_csv("movies.csv", index=False)
    namespace: dict[str, Any] = {}
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), namespace)
    assert len(namespace["frame"]) == 20


def test_stopping_before_the_first_model_raises(ratings: Path) -> None:
    with pytest.raises(RuntimeError, match="before there was a model"):
        tpgr.train(ratings, progress=lambda _: next(iter(())))


def test_zero_levels_returns_the_whole_tree(model: tpgr.Model) -> None:
    assert model.tree(0) == model.tree()


def test_reset_accepts_a_numpy_seed(ratings: Path) -> None:
    env = SimulatorVectorEnv(ratings, 2, steps=8)
    assert np.array_equal(env.reset(seed=np.int64(1))[0], env.reset(seed=1)[0])
