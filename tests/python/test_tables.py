import datetime
import decimal
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import tpgr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Convert = Callable[[Any], Any]


def train_model(data: object, **options: Any) -> tpgr.Model:
    return tpgr.train(data, rounds=2, episodes=8, steps=2, threads=1, **options)


def serialize_model(model: tpgr.Model) -> bytes:
    return model._native.to_bytes()


def get_best_item(model: tpgr.Model) -> object:
    return model.session().recommend(k=1)[0].item


def recommend_columns(model: tpgr.Model, history: object, **options: Any) -> dict[str, list[Any]]:
    return {name: column.tolist() for name, column in model.recommend(history, k=3, **options).items()}


@pytest.fixture(scope="module")
def log() -> pd.DataFrame:
    """Pairs repeat and times are shuffled, so a misread time changes which rating is kept."""
    random = np.random.default_rng(2)
    seconds = 1_700_000_000 + 86_400 * random.integers(0, 999, 600)
    return pd.DataFrame(
        {
            "user": random.integers(0, 30, 600),
            "item": random.integers(0, 25, 600),
            "rating": random.integers(1, 11, 600) / 2,
            "time": pd.to_datetime(seconds, unit="s"),
        }
    )


@pytest.fixture(scope="module")
def csv(log: pd.DataFrame, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("tables") / "log.csv"
    log.to_csv(path)
    return path


@pytest.fixture(scope="module")
def csv_model(csv: Path) -> tpgr.Model:
    return train_model(csv)


def convert_to_parquet(csv: Path) -> Path:
    pd.read_csv(csv, parse_dates=["time"], index_col=0).to_parquet(csv.with_suffix(".parquet"), index=True)
    return csv.with_suffix(".parquet")


@pytest.mark.parametrize(
    "read",
    [
        pd.read_csv,
        lambda csv: pd.read_csv(csv, parse_dates=["time"], index_col=["user", "item"]),
        lambda csv: pd.read_csv(csv, dtype_backend="pyarrow", engine="pyarrow"),
        lambda csv: pd.read_csv(csv, header=None, skiprows=1).iloc[:, 1:].set_axis(range(4), axis=1),
        lambda csv: pd.read_csv(csv).to_dict("list"),
        lambda csv: pd.read_csv(csv).to_records(),
        lambda csv: pd.read_csv(csv, index_col=0).itertuples(index=False),
        pl.read_csv,
        lambda csv: pl.scan_csv(csv, try_parse_dates=True),
        lambda csv: pa.concat_tables([(table := pa.table(pd.read_csv(csv)))[:77], table[77:]]),
        convert_to_parquet,
    ],
)
def test_a_table_and_its_csv_file_give_identical_models(
    csv: Path, csv_model: tpgr.Model, read: Convert
) -> None:
    assert serialize_model(train_model(read(csv))) == serialize_model(csv_model)


def make_casts(*dtypes: Any) -> list[Convert]:
    return [lambda series, dtype=dtype: series.astype(dtype) for dtype in dtypes]  # type: ignore[misc]


CONVERSIONS: dict[str, list[Convert]] = {
    "item": [
        *make_casts("int8", "uint16", "int32", "uint64", "float32", "float64", "Int16", "category", object),
        lambda ids: ids.map(decimal.Decimal),
        lambda ids: ids.to_numpy().astype(">i4"),
        lambda ids: pa.array(ids).dictionary_encode(),
        lambda ids: pl.Series(ids.to_numpy()).cast(pl.Decimal(38, 0)),
    ],
    "user": [
        *make_casts(str, "string[python]"),
        lambda ids: ids.astype(str).astype("category"),
        lambda ids: ids.to_numpy().astype("S"),
        lambda ids: pa.array(["before", *map(str, ids)], pa.large_string())[1:],
        lambda ids: pa.chunked_array([list(map(str, ids[:77])), list(map(str, ids[77:]))]),
        lambda ids: pl.Series(ids.to_numpy()).cast(pl.String),
        lambda ids: [int(id) if id % 2 else str(id) for id in ids],
        lambda ids: pl.Series(ids.to_numpy()).cast(pl.String).cast(pl.Categorical),
    ],
    "rating": [
        *make_casts("float16", "Float32", "category", str),
        lambda values: pa.array(values).cast(pa.decimal128(3, 1)),
    ],
    "time": [
        *make_casts("datetime64[ns]", object),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: times.dt.date,
        lambda times: times.dt.to_period("D"),
        lambda times: times.astype("datetime64[ms]").astype("int64"),
        lambda times: times.dt.strftime("%Y%m%d").astype(int),
        lambda times: pl.Series(times.dt.date.tolist()),
    ],
}


@pytest.mark.parametrize(("name", "convert"), [(name, c) for name, all_ in CONVERSIONS.items() for c in all_])
def test_the_column_dtype_does_not_affect_the_model(
    log: pd.DataFrame, csv_model: tpgr.Model, name: str, convert: Convert
) -> None:
    table = {**dict(log.items()), name: convert(log[name])}
    assert serialize_model(train_model(table)) == serialize_model(csv_model)


def test_unused_columns_of_any_type_are_ignored(log: pd.DataFrame, csv_model: tpgr.Model) -> None:
    extras: dict[str, Any] = {
        "wave": 1j,
        "wait": datetime.timedelta(1),
        "nothing": None,
        "nested": [{"a": [1]}] * len(log),
        "raw": b"\xff",
        "lone": pd.Series(["\ud800"] * len(log), dtype=object),
    }
    assert serialize_model(train_model(log.assign(**extras))) == serialize_model(csv_model)
    nested = pl.from_pandas(log).with_columns(s=pl.struct("user"), ids=pl.concat_list("user"), none=None)
    assert (
        serialize_model(train_model(nested))
        == serialize_model(train_model(nested.to_arrow()))
        == serialize_model(csv_model)
    )


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_missing_values_name_their_column_and_row(library: Convert, csv_model: tpgr.Model) -> None:
    valid_table = {"user": ["a", "a", "b"], "item": [1, 2, 3], "rating": [1.0, 5.0, 3.0]}
    for name, cells in valid_table.items():
        table = library({**valid_table, name: [*cells[:2], None]})  # type: ignore[index]
        with pytest.raises(
            tpgr.InputError, match=f'data table, row 2: column "{name}" has a missing value; fix'
        ):
            tpgr.inspect(table)
        assert tpgr.inspect(table, skip_bad_rows=True)["rows"] == 2
    shown = csv_model.session([(3, None)]).recommend(k=3)
    assert recommend_columns(csv_model, table)["item"][3:] == [entry.item for entry in shown]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"user": [1], "item": pd.array([None], "Int64")}, "missing value"),
        ({"user": pd.Categorical(["a", None]), "item": [1, 2]}, "row 1.*missing value"),
        ({"user": np.ma.array([1, 2], mask=[0, 1]), "item": [1, 2]}, "row 1.*missing value"),
        ({"user": [1], "item": [1.5]}, '"item" holds 1.5, which is not whole'),
        ({"user": [1], "item": [2.0**60]}, "too large for a float"),
        ({"user": [True], "item": [1]}, "give ids as integers or text"),
        ({"user": ["\ud800"], "item": [1]}, "not UTF-8"),
        (pa.table({"user": ["a", None], "item": ["", ""]})[1:], 'row 0: column "user" has a missing value'),
        ({"user": [1], "item": [{}]}, '"item" holds dict; convert it'),
        ({"user": [1], "item": [1], "rating": ["good"]}, 'events="good='),
        ({"user": [1], "item": [1, 2]}, "one length"),
        ({"a": [1], "user": [1], "b": [1]}, 'found no item column.*"a", "b"'),
        ({"user": [], "item": []}, "no usable rows"),
        ({}, "too few columns"),
        ("absent.parquet", "no such file"),
        (scipy.sparse.coo_array((2, 2**40)), "more than 1000000000"),
    ],
)
def test_invalid_tables_are_rejected(table: object, message: str) -> None:
    with pytest.raises(tpgr.InputError, match=message):
        tpgr.inspect(table)


def test_invalid_column_names_and_types_are_rejected(log: pd.DataFrame) -> None:
    with pytest.raises(tpgr.InputError, match=r'no column "buyer".*"user"'):
        tpgr.inspect(log, columns={"user": "buyer"})
    for data, message in [(3, "has type int"), (np.ones((3, 3)), "dense"), ({"user": 1}, '"user" of data')]:
        with pytest.raises(TypeError, match=message):
            tpgr.inspect(data)


def test_ids_keep_their_input_type(log: pd.DataFrame, csv_model: tpgr.Model) -> None:
    texts = pickle.loads(pickle.dumps(train_model(log.astype({"item": str}))))
    assert get_best_item(texts) == str(get_best_item(csv_model))
    assert isinstance(get_best_item(csv_model), int)
    assert isinstance(get_best_item(texts.update(add=[99])), str)
    assert isinstance(get_best_item(csv_model.update(add=["99"])), int)
    assert isinstance(get_best_item(csv_model.update(add=["x"]).update(remove=["x"])), str)
    for user in (7, "7", 2**64 - 1):
        assert recommend_columns(csv_model, {"user": [user], "item": ["3"]})["user"] == [user] * 3


def test_sparse_formats_agree_and_every_column_is_an_item() -> None:
    random = np.random.default_rng(3)
    dense = random.integers(1, 6, (30, 20)) * (random.random((30, 20)) < 0.4)
    dense[:, [4, 19]] = dense[7] = 0
    model = train_model(scipy.sparse.csr_matrix(dense))
    for layout in ("csc", "coo", "bsr", "dia", "dok", "lil"):
        assert serialize_model(
            train_model(scipy.sparse.coo_array(dense).asformat(layout))
        ) == serialize_model(model)
    users, items = dense.nonzero()
    table_model = train_model({"user": users, "item": items, "value": dense[users, items]}, items=range(20))
    assert serialize_model(table_model) == serialize_model(model)
    assert recommend_columns(model, scipy.sparse.csr_array(dense))["user"][::3] == list(range(30))
    assert 23 in model.update(data=scipy.sparse.coo_array(([5], ([40], [1])), shape=(41, 24)))
    assert tpgr.inspect(scipy.sparse.csr_array(dense > 0))["feedback"] == "likes"


def test_item_tables_vectors_trees_and_id_lists(log: pd.DataFrame, tmp_path: Path) -> None:
    ids = np.arange(25)
    items = pd.DataFrame(
        {"item": ids, "title": [f"T{id}" for id in ids], "tags": [["a", str(id)] for id in ids]}
    )
    items["year"] = pd.array([None, *range(1990, 2014)], "Int64")
    vectors = np.random.default_rng(4).integers(-8, 8, (25, 3)) / 8
    items.assign(tags=items["tags"].str.join("|")).to_csv(tmp_path / "items.csv", index=False)
    pd.DataFrame(vectors).to_csv(tmp_path / "vectors.csv")
    model = train_model(log, items=tmp_path / "items.csv", vectors=tmp_path / "vectors.csv")
    embedded = {"item": ids, "embedding": vectors.tolist()}
    for item_table, vector_table in [
        (items.set_index("item"), vectors),
        (items.astype({"year": float}), pd.DataFrame(vectors)),
        (items, pd.DataFrame(embedded)),
        (pl.from_pandas(items), pl.DataFrame(embedded)),
        (pa.table(items), pa.table(embedded)),
    ]:
        assert serialize_model(train_model(log, items=item_table, vectors=vector_table)) == serialize_model(
            model
        )
    assert train_model(log, tree={"item": ids, "path": ids % 2}).info()["tree_file"] == "tree"
    for only in ([1, "2"], {1, 2}, range(1, 3), np.array([1.0, 2.0]), pd.Index([1, 2]), items[1:3]):
        assert sorted(recommend_columns(model, None, only=only)["item"]) == [1, 2]
    assert recommend_columns(model, None, only=[])["item"] == []


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_optional_libraries_are_neither_imported_nor_required(library: str) -> None:
    script = f"""
import datetime, sys
sys.modules["pyarrow"] = None
import tpgr
table = dict(user=["a", "b"], item=[1, 2], time=[datetime.datetime(2024, 1, 1)] * 2)
tpgr.inspect(table)
assert not sys.modules.keys() & ["pandas", "polars", "scipy"]
import {library}
assert tpgr.inspect({library}.DataFrame(table))["times"]
tpgr.inspect("log.parquet")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "reading Parquet needs pyarrow" in result.stderr.splitlines()[-1]
