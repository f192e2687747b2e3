"""Sparse rows, list columns, Arrow string views and pivot tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import tpgr
from tpgr._tables import _extract_columns, fetch_column

pytestmark = pytest.mark.filterwarnings("ignore::tpgr.Note")

RANDOM = np.random.default_rng(3)
RATINGS = RANDOM.integers(1, 6, (30, 20)) * (RANDOM.random((30, 20)) < 0.4)


def train_model(**options: Any) -> tpgr.Model:
    matrix = scipy.sparse.csr_array(RATINGS)
    return tpgr.train(matrix, feedback="ratings", rounds=2, episodes=8, steps=2, threads=1, **options)


def train_with_tags(tags: object) -> bytes:
    return train_model(items={"item": [0, 1, 2, 3], "tags": tags})._native.to_bytes()


@pytest.mark.parametrize("matrix_type", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_a_sparse_row_is_a_history(matrix_type: Any) -> None:
    model, matrix = train_model(), matrix_type(RATINGS)
    pairs = [(int(item), float(RATINGS[3, item])) for item in RATINGS[3].nonzero()[0]]
    assert model.session(matrix[3]).history == pairs
    expected = model.recommend(matrix[3:4], k=3)["item"].tolist()
    assert model.recommend(matrix[3], k=3)["item"].tolist() == expected
    assert len(model.recommend(matrix[3] * 0, k=3)["item"]) == 3
    with pytest.raises(TypeError, match="give one row"):
        model.session(matrix)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda lists: [np.array(cell or [], np.int64) for cell in lists],
        lambda lists: [[*(cell or []), None] for cell in lists],
        pd.Series,
        pl.Series,
        pa.array,
        lambda lists: pa.array([[*(cell or []), None] for cell in lists]),
        lambda lists: pa.array([[9], *lists], pa.list_view(pa.uint64()))[1:],
        lambda lists: pa.chunked_array([lists[:1], lists[1:]], pa.large_list(pa.int64())),
        lambda lists: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(lists))),
        lambda lists: pa.array([cell and list(map(str, cell)) for cell in lists], pa.list_(pa.string_view())),
    ],
)
def test_integer_lists_are_read_like_text(convert: Callable[[Any], object]) -> None:
    tags = convert([[1, 2**60 + 1], None, [], [3]])
    assert train_with_tags(tags) == train_with_tags([f"1|{2**60 + 1}", "", "", "3"])


def test_lists_of_a_fixed_size() -> None:
    lists = [[1, 2], None, [3, 4], [5, 1]]
    expected = train_with_tags(["1|2", "", "3|4", "5|1"])
    assert train_with_tags(pa.array(lists, pa.list_(pa.int8(), 2))) == expected
    assert train_with_tags(pl.Series(lists, dtype=pl.Array(pl.Int8, 2))) == expected


@pytest.mark.parametrize(
    "convert",
    [
        lambda views: views,
        lambda views: pa.chunked_array([views[:1], views[1:]]),
        lambda views: pd.Series(pd.arrays.ArrowExtensionArray(views)),
        lambda views: pa.DictionaryArray.from_arrays([0, None, 2, 0], views),
    ],
)
def test_string_views_are_read_from_buffers(convert: Callable[[Any], object]) -> None:
    texts = ["é", None, "longer than the twelve inline bytes", "é"]
    column = convert(pa.array(texts, pa.string_view()))
    assert fetch_column(column, 4, "items")[0] == "packed texts"
    assert train_with_tags(column) == train_with_tags(texts)


@pytest.mark.parametrize("table_type", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_in_a_tree_holds_the_levels_of_a_path(table_type: Any) -> None:
    paths = [["ab"[item % 2], "cd"[item // 10]] for item in range(20)]
    expected = train_model(tree={"item": range(20), "path": list(map("/".join, paths))}).tree()
    assert train_model(tree=table_type({"item": list(range(20)), "path": paths})).tree() == expected


def count_log(log: Any, **options: Any) -> tuple[int, int, int]:
    report = tpgr.inspect(log, **options)
    return report["rows"], report["users"], report["items"]


@pytest.mark.parametrize("table_type", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_in_a_log_gives_a_row_for_each_element(table_type: Any) -> None:
    items = [["Matrix, The"], ["a|b", "Matrix, The"], []]
    log = table_type({"user": [1, 2, 3], "item": items, "rating": [[4.5], [1.0, 3.0], []]})
    assert count_log(log) == (3, 2, 2)
    assert tpgr.inspect(log)["rewards"].startswith("1 to 4.5")


def test_lists_that_differ_in_length_need_a_layout() -> None:
    lines = [[1, 2, 3], ("tea", 2), [], np.array([4, 5])]
    with pytest.raises(tpgr.InputError, match='layout="baskets"'):
        tpgr.inspect(lines)
    assert count_log(lines, layout="baskets") == (7, 3, 6)
    assert count_log(lines, layout="sequences") == (4, 3, 3)
    with pytest.raises(tpgr.InputError, match="differ in length"):
        tpgr.inspect([("u", "a", 4.5), ("u", "b")])


def test_a_pivot_table_keeps_its_index_and_labels() -> None:
    log = pd.DataFrame({"user": ["a", "a", "b"], "item": [0, 1, 2], "rating": [5, 1, 3]})
    pivot = log.pivot_table(index="user", columns="item", values="rating")
    for table in (pivot, log.set_index(["user", "item"]).unstack()):
        assert [name for name, _ in _extract_columns(table, "data")] == ["user", "0", "1", "2"]
        assert count_log(table, layout="matrix") == (3, 2, 3)
    assert count_log(pivot.T, layout="matrix") == (3, 2, 3)
