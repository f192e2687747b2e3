"""Columns of text, and of lists of text or integers. A list becomes one cell with delimited values."""

from __future__ import annotations

import importlib
import itertools
import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

LIST_TYPES = (list, tuple, np.ndarray)
LIST_DELIMITER = "|"
_ELEMENT_PREFIX = "\x1f"  # kElementPrefix in src/io/list_cells.h.

_SAMPLE_ROW_COUNT = 500
_LIST_TYPE_PREFIXES = ("list", "large_list", "fixed_size_list", "array")  # In Arrow, pandas and Polars.
_ARROW_TEXT_TYPES = ("string", "large_string", "string_view")
_ARROW_LIST_TYPES = ("ListType", "LargeListType", "FixedSizeListType", "ListViewType", "LargeListViewType")


def join_lists(cells: Collection[Any], delimiter: str = LIST_DELIMITER) -> list[str]:
    """Raises TypeError unless every element is text, an integer or None."""
    if set(map(type, cells)) == {np.ndarray}:
        cells = list(map(np.ndarray.tolist, cells))  # Faster than a NumPy scalar for each element.
    elements = list(itertools.chain.from_iterable(cells))
    types = set(map(type, elements))
    if all(issubclass(kind, str) for kind in types):
        return list(map(delimiter.join, cells))
    if bool in types or not all(issubclass(kind, (str, numbers.Integral, type(None))) for kind in types):
        raise TypeError("a list holds values other than text and integers")
    texts = map(str, map({None: ""}.get, elements, elements))
    return list(map(delimiter.join, map(itertools.islice, itertools.repeat(texts), map(len, cells))))


def mark_list_elements(column: Any, row_count: int) -> Any:
    """Returns the first rows of a log's column of lists as text that the reader splits unambiguously.

    Returns any other column unchanged.
    """
    type_name = str(getattr(column, "type", None) or getattr(column, "dtype", "object")).lower()
    if type_name != "object" and not type_name.startswith(_LIST_TYPE_PREFIXES):
        return column
    rows = getattr(column, "iloc", column)
    if type_name == "object" and not any(isinstance(cell, LIST_TYPES) for cell in rows[:_SAMPLE_ROW_COUNT]):
        return column
    head = rows[:row_count]
    cells = head.to_pylist() if hasattr(head, "to_pylist") else getattr(head, "to_list", lambda: head)()
    return [
        _ELEMENT_PREFIX.join(["", *("" if element is None else str(element) for element in cell)])
        if isinstance(cell, LIST_TYPES)
        else cell
        for cell in cells
    ]


def join_polars_lists(series: Any) -> Any:
    """Returns any other series unchanged."""
    polars = sys.modules["polars"]
    if not isinstance(series.dtype, (polars.List, polars.Array)):
        return series
    element_type = series.dtype.inner
    if not element_type.is_integer() and element_type not in (polars.String, polars.Categorical, polars.Enum):
        return series
    lists = series.arr.to_list() if isinstance(series.dtype, polars.Array) else series
    return lists.cast(polars.List(polars.String)).list.join(LIST_DELIMITER)


def convert_arrow_texts(array: Any) -> Any:
    """Returns one large_string array, or None if the Arrow column holds neither text nor such lists."""
    arrow = sys.modules["pyarrow"]
    if str(_get_value_type(array.type)) in _ARROW_TEXT_TYPES:
        convert = _cast_to_text
    elif type(array.type).__name__ in _ARROW_LIST_TYPES:
        element_type = _get_value_type(array.type.value_type)
        if str(element_type) not in _ARROW_TEXT_TYPES and not arrow.types.is_integer(element_type):
            return None
        convert = _join_arrow_lists
    else:
        return None
    chunks = list(map(convert, getattr(array, "chunks", [array])))
    return (
        chunks[0] if len(chunks) == 1 else arrow.chunked_array(chunks, arrow.large_string()).combine_chunks()
    )


def _get_value_type(arrow_type: Any) -> Any:
    return arrow_type.value_type if sys.modules["pyarrow"].types.is_dictionary(arrow_type) else arrow_type


def _cast_to_text(array: Any) -> Any:
    arrow = sys.modules["pyarrow"]
    if arrow.types.is_dictionary(array.type):
        # Arrow cannot decode a dictionary of string views directly.
        return array.dictionary.cast(arrow.large_string()).take(array.indices)
    return array.cast(arrow.large_string())


def _join_arrow_lists(array: Any) -> Any:
    arrow, compute = map(importlib.import_module, ("pyarrow", "pyarrow.compute"))
    # Casting a list view to a list loses elements, so the lists are rebuilt from their lengths.
    lengths = compute.list_value_length(array).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    lists = arrow.LargeListArray.from_arrays(offsets, _cast_to_text(array.flatten()).fill_null(""))
    return compute.binary_join(lists, arrow.scalar(LIST_DELIMITER, arrow.large_string()))
