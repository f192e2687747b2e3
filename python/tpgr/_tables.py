"""Converts paths, tables, matrices and id lists to sources for the C++ readers; see docs/data.md.

`role` is the name of the argument that held the value, such as "data" or "items". It selects the accepted
forms and appears in messages.
"""

from __future__ import annotations

import io
import itertools
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._columns import convert_column, is_instance_of, is_keyed_series, pack_arrow_texts
from ._parquet import ParquetColumn, ParquetTable, is_parquet_path
from ._text_columns import LIST_TYPES, join_lists, mark_list_elements

Columns = list[tuple[str, Any]]  # An unnamed column has the name "".

_LOG_ROLES = ("data", "log", "history", "test")
_HISTORY_HINT = 'use model.session for one user, or give columns as {"user": ..., "item": ...}'
# pandas' labels for an unnamed column in a CSV file and in a Parquet file.
_UNNAMED_LABEL = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def as_source(value: object, role: str) -> _core.Source:
    """Converts `value` to a Source, which is empty for None. The binding calls this by name."""
    if value is None:
        return _core.Source()
    if isinstance(value, _core.Source):
        return value
    paths = _get_log_paths(value, role)
    if isinstance(value, (str, bytes, os.PathLike)):
        paths = [os.fsdecode(value)]
    if "" in paths:
        raise _core.InputError(f"{role} is an empty path; give a file's name, or None")
    if any(map(is_parquet_path, paths)):
        return _make_table_source(*read_parquet_columns(paths, role), role)
    if paths:
        return _core.Source.files([*paths])
    if is_sparse(value):
        return _make_matrix_source(value, role)
    name = f"the {role} table"
    return _make_table_source(name, _convert_lists(name, _extract_columns(value, role), role), role)


def is_sparse(value: object) -> bool:
    return is_instance_of(value, "scipy.sparse", "spmatrix", "sparray")


def require_data(data: object) -> object:
    if data is None:
        raise TypeError("data is None; give a path, a table or a sparse matrix")
    return data


def _get_log_paths(value: object, role: str) -> list[str]:
    """Returns the paths if `value` is a log given as a list of files, and otherwise an empty list."""
    if role not in _LOG_ROLES or not isinstance(value, (list, tuple)):
        return []
    if not all(isinstance(entry, (str, os.PathLike)) for entry in value):
        return []
    paths = [os.fsdecode(entry) for entry in value]
    # If none of the paths exists, a history is more likely a list of item ids.
    if role == "history" and not any(map(os.path.exists, paths)):
        return []
    return paths


def _make_table_source(
    name: str, columns: Columns, role: str, matrix: tuple[int, int] = (0, 0)
) -> _core.Source:
    rows = len(columns[0][1]) if columns else 0
    for label, column in columns:
        if len(column) != rows:
            raise _core.InputError(
                f'{name}: column "{label}" has {len(column)} rows where the first has {rows}; '
                "give columns of one length"
            )

    def fetch(index: int, count: int) -> object:
        return fetch_column(columns[index][1], count, role)

    def replace_surrogates(text: str) -> str:
        return text.encode(errors="replace").decode()

    return _core.Source.table(
        replace_surrogates(name), [replace_surrogates(label) for label, _ in columns], rows, fetch, matrix
    )


def fetch_column(column: Any, row_count: int, role: str) -> tuple[str, object, Any]:
    """Returns the kind, the values and the mask of missing cells of the first `row_count` rows."""
    if isinstance(column, ParquetColumn):
        column = column.read_rows(row_count)
    if role in _LOG_ROLES:
        column = mark_list_elements(column, row_count)
    return pack_arrow_texts(column, row_count) or convert_column(column, row_count).to_native()


def read_parquet_columns(paths: list[str], role: str) -> tuple[str, Columns]:
    """Returns the table's name and its columns, with a pandas index first as in the data frame."""
    for path in paths:
        if os.path.exists(path) and not is_parquet_path(path):
            raise _core.InputError(
                f"{path}: not Parquet, unlike another file of this log; convert them to one format"
            )
    table = ParquetTable(paths)
    index = table.get_index_columns()
    levels = [(name, column) for name, column in index.items() if not _UNNAMED_LABEL.fullmatch(name)]
    labels = [name for name in table.schema.names if name not in dict(levels)]
    if len(index) == 1 and not levels and role not in _LOG_ROLES:
        [(name, column)] = index.items()
        if "string" in str(table.schema.field(name).type):
            levels = [("id", column)]
            labels.remove(name)
    stored = [ParquetColumn(table, label) for label in labels]
    columns = levels + _name_columns(labels, stored, keep_labels=bool(levels) and role in _LOG_ROLES)
    if role in ("vectors", "tree"):
        columns = [
            (label, column.read_rows(len(column)) if isinstance(column, ParquetColumn) else column)
            for label, column in columns
        ]
    return table.name, _convert_lists(table.name, columns, role)


def get_sparse_entries(matrix: Any) -> Any:
    """Returns a 2-D COO copy in row order, without zeros or duplicates. A 1-D array is one row."""
    rows = (matrix.reshape((1, matrix.shape[0])) if matrix.ndim == 1 else matrix).tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows.tocoo(copy=False)


def _make_matrix_source(matrix: Any, role: str) -> _core.Source:
    if role not in _LOG_ROLES or matrix.ndim not in ((1, 2) if role == "history" else (2,)):
        raise TypeError(f"{role} is a sparse array; those are for logs and histories, as users x items")
    entries = get_sparse_entries(matrix)
    columns = [("user", entries.row), ("item", entries.col), ("value", entries.data)]
    return _make_table_source(f"the entries of the {role} matrix", columns, role, entries.shape)


def _extract_columns(table: Any, role: str) -> Columns:
    if is_instance_of(table, "polars", "LazyFrame"):
        table = table.collect()
    elif is_instance_of(table, "pyarrow", "RecordBatchReader"):
        table = table.read_all()

    if is_instance_of(table, "pandas", "DataFrame"):
        return _extract_pandas_columns(table, role)
    if is_instance_of(table, "polars", "DataFrame"):
        return _name_columns(table.columns, table.get_columns())
    if is_instance_of(table, "pyarrow", "Table", "RecordBatch"):
        return _name_columns(table.schema.names, table.columns)
    if isinstance(table, Mapping):
        if role == "history" and not all(isinstance(key, str) for key in table):
            raise TypeError(f"history is a mapping whose keys are not column names; {_HISTORY_HINT}")
        return _name_columns(
            list(table), [_normalize_column(table[key], f'column "{key}" of {role}') for key in table]
        )
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _name_columns(table.dtype.names, [table[field] for field in table.dtype.names])

    if is_keyed_series(table):
        raise TypeError(
            f"{role} is a Series with a named index, so either part could hold the ids; "
            "give its .index, its .to_list() or its .reset_index()"
        )

    column = _normalize_column(table, role)
    if isinstance(column, list) and column and isinstance(column[0], Mapping):
        raise TypeError(f"{role} is a list of dicts; give pandas.DataFrame(rows), or a dict of columns")
    if isinstance(column, np.ndarray) and column.ndim > 1:
        if role == "vectors":
            return [("item", np.arange(len(column))), ("vector", column)]
        raise TypeError(
            f"{role} is a dense array; pass users x items as scipy.sparse.csr_array(matrix), "
            'or columns as {"user": ..., "item": ...}'
        )
    row_types = set(map(type, column)) if isinstance(column, list) else set()
    has_rows = bool(row_types) and all(issubclass(kind, LIST_TYPES) for kind in row_types)
    if has_rows and len(set(map(len, column))) > 1:
        # Baskets or sequences, for which the reader requires `layout`. A float is more likely a rating.
        if role not in _LOG_ROLES or float in set(map(type, itertools.chain.from_iterable(column))):
            raise _core.InputError(f"the rows of {role} differ in length; give None for a missing cell")
        return [("items", column)]
    if has_rows:
        if role == "history" and len(column[0]) == 2:
            raise TypeError(
                f"history holds pairs, which may be (user, item) or (item, rating); {_HISTORY_HINT}"
            )
        return [("", cells) for cells in zip(*column, strict=True)]
    return [("item", column)]


def _normalize_column(values: Any, description: str) -> Any:
    """Returns `values` as a type that `convert_column` accepts."""
    if is_instance_of(values, "pandas", "Index") or is_instance_of(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        return sys.modules["pandas"].Series(values)
    if is_instance_of(values, "pandas", "Series") or is_instance_of(values, "polars", "Series"):
        return values
    if is_instance_of(values, "pyarrow", "Array", "ChunkedArray"):
        return values
    if isinstance(values, io.IOBase):
        raise TypeError(f"{description} is an open file; give its path")
    if hasattr(values, "__array__"):
        if (array := np.asanyarray(values)).ndim > 0:
            return array
    elif isinstance(values, Iterable) and not isinstance(values, (str, bytes)):
        return list(values)
    raise TypeError(
        f"{description} has type {type(values).__name__}; give a path, a table, an array or a list"
    )


def _name_columns(labels: Sequence[object], columns: Sequence[Any], *, keep_labels: bool = False) -> Columns:
    """Pairs columns with names. `keep_labels` is for a pivot table, whose labels 0, 1, 2 are item ids."""
    names = ["" if _UNNAMED_LABEL.fullmatch(name) else name for name in map(str, labels)]
    # The names that pandas, Polars and Arrow generate for a file without a header.
    for prefix, first in (("", 0), ("column_", 1), ("column_", 0), ("f", 0)):
        if not keep_labels and names == [f"{prefix}{first + index}" for index in range(len(names))]:
            names = [""] * len(names)
    return list(zip(names, columns, strict=True))


def _extract_pandas_columns(frame: Any, role: str) -> Columns:
    index, labels = frame.index, frame.columns
    levels = [
        (str(name), index.get_level_values(level).to_series())
        for level, name in enumerate(index.names)
        if name is not None and name not in frame.columns
    ]
    is_pivot = role in _LOG_ROLES and bool(levels)
    # `unstack` leaves the name of the value column as a constant level above the item ids.
    if is_pivot and labels.nlevels == 2 and labels.get_level_values(0).nunique() == 1:
        labels = labels.droplevel(0)
    columns = _name_columns(list(labels), [column for _, column in frame.items()], keep_labels=is_pivot)
    has_header = any(name for name, _ in columns)
    # An unnamed index holds the ids if it is text, or if every column is a coordinate.
    if index.names == [None] and role not in _LOG_ROLES and len(index) > 0:
        has_only_coordinates = not has_header and all(dtype.kind == "f" for dtype in frame.dtypes)
        if isinstance(index[0], str) or (role == "vectors" and has_only_coordinates):
            levels = [("id", index.to_series())]
    return levels + columns


def _convert_lists(name: str, columns: Columns, role: str) -> Columns:
    """Converts list cells, which are coordinates in a vector table and path levels in a tree table."""
    if role == "tree":
        return [(label, _join_path_levels(column)) for label, column in columns]
    return _expand_vector_columns(name, columns) if role == "vectors" else columns


def _join_path_levels(column: Any) -> Any:
    cells = column.to_pylist() if is_instance_of(column, "pyarrow", "Array", "ChunkedArray") else column
    cells = cells.to_list() if is_instance_of(cells, "polars", "Series") else cells
    if not any(isinstance(cell, LIST_TYPES) for cell in cells):
        return column
    paths = [cell if isinstance(cell, LIST_TYPES) else [cell] * isinstance(cell, str) for cell in cells]
    try:
        return join_lists(paths, "/")
    except TypeError:
        return column  # The reader reports its type if it needs the column.


def _expand_vector_columns(name: str, columns: Columns) -> Columns:
    """Replaces each column of lists by one column for each coordinate."""
    expanded: Columns = []
    for label, column in columns:
        if is_instance_of(column, "pyarrow", "Array", "ChunkedArray") and "string" in str(column.type):
            expanded.append((label, column))  # NumPy cannot convert a dictionary of string views.
            continue
        head: Any = getattr(column, "iloc", column)
        first = np.asarray(head[:1], dtype=np.object_).tolist()
        cell = np.asarray(first[0] if first else None)
        if cell.ndim != 1 or not np.issubdtype(np.asarray(cell.tolist()).dtype, np.number):
            expanded.append((label, column))
            continue
        try:
            cells = np.asarray(column)
            matrix = np.stack(list(cells)) if cells.ndim == 1 else cells
        except ValueError as error:
            raise _core.InputError(
                f'{name}: the lists in column "{label}" differ in length or are missing; give one length'
            ) from error
        expanded += [(label and f"{label}[{axis}]", matrix[:, axis]) for axis in range(matrix.shape[1])]
    return expanded
