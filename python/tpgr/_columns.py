"""Converts a column of any library to the types that the C++ readers take, without per-row Python code."""

from __future__ import annotations

import datetime
import decimal
import numbers
import sys
import uuid
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._text_columns import LIST_TYPES, convert_arrow_texts, join_lists, join_polars_lists

Array = NDArray[Any]

_ZERO_COPY_DTYPES = tuple(map(np.dtype, ("i4", "i8", "u8", "f4", "f8", "?")))
_WIDEST_DTYPES = {"i": "i8", "u": "u8", "f": "f8"}
_STRINGIFIED_TYPES = (str, numbers.Real, decimal.Decimal, datetime.date, uuid.UUID)


class ConvertedColumn(NamedTuple):
    kind: str  # "numbers", "times" (Unix seconds), "texts", or else the name of an unreadable type.
    values: Array
    missing: Array | None = None

    def to_native(self) -> tuple[str, object, Array | None]:
        # The list holds references, so the strings stay alive if another thread modifies the table.
        values = (
            self.values.tolist() if self.kind == "texts" else np.require(self.values, requirements=["C", "A"])
        )
        return self.kind, values, None if self.missing is None else np.ascontiguousarray(self.missing)


def is_instance_of(value: object, library: str, *classes: str) -> bool:
    """Like `isinstance`, but imports nothing: a library that is not loaded cannot have made `value`."""
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in classes)


def is_keyed_series(value: Any) -> bool:
    """Returns whether `value` is a pandas Series with a named index, which may hold the ids."""
    return is_instance_of(value, "pandas", "Series") and any(name is not None for name in value.index.names)


def to_object_array(values: Collection[Any]) -> Array:
    """Returns a 1-D object array. `np.array` would turn NaN into text and unpack nested lists."""
    return np.fromiter(values, object, len(values))


def convert_column(column: Any, row_count: int) -> ConvertedColumn:
    """Converts the first `row_count` cells of a pandas or Polars series, an array or a list."""
    if is_instance_of(column, "pandas", "Series"):
        return _convert_pandas(column.iloc[:row_count])
    if is_instance_of(column, "polars", "Series"):
        return _convert_polars(join_polars_lists(column[:row_count]))
    if is_instance_of(column, "pyarrow", "Array", "ChunkedArray"):
        return _convert_arrow(column[:row_count])
    if is_instance_of(column, "numpy.ma", "MaskedArray"):
        return _convert_numpy(column.data[:row_count], np.ma.getmaskarray(column[:row_count]))
    return _convert_numpy(
        column[:row_count] if isinstance(column, np.ndarray) else to_object_array(column[:row_count])
    )


def pack_arrow_texts(column: Any, row_count: int) -> tuple[str, object, Array | None] | None:
    """Like `ConvertedColumn.to_native`, but passes text as Arrow's offset and byte buffers.

    Returns None unless `column` is text that Arrow can represent.
    """
    if sys.modules.get("pyarrow") is None or row_count == 0:
        return None
    if is_instance_of(column, "pandas", "Series") and is_instance_of(
        column.array, "pandas.arrays", "ArrowExtensionArray"
    ):
        column = column.array.__arrow_array__()
    elif (
        is_instance_of(column, "polars", "Series")
        and str((texts := join_polars_lists(column[:row_count])).dtype) == "String"
    ):
        column = texts.to_arrow()
    if not is_instance_of(column, "pyarrow", "Array", "ChunkedArray"):
        return None
    if (array := convert_arrow_texts(column[:row_count])) is None:
        return None
    _, offsets, content = array.buffers()
    parts = (
        np.frombuffer(offsets, np.int64, row_count + 1, 8 * array.offset),
        np.frombuffer(content or b"", np.uint8),
    )
    return "packed texts", parts, array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def _convert_pandas(series: Any) -> ConvertedColumn:
    dtype = series.dtype
    if is_instance_of(dtype, "pandas", "CategoricalDtype") and len(dtype.categories) > 0:
        kind, values, _ = _convert_pandas(dtype.categories.to_series())
        codes = series.array.codes
        return ConvertedColumn(kind, values[codes], codes < 0)
    if is_instance_of(dtype, "pandas", "ArrowDtype"):
        return _convert_arrow(series.array.__arrow_array__())
    if is_instance_of(dtype, "pandas", "DatetimeTZDtype"):
        series = series.dt.tz_convert(None)
    elif is_instance_of(dtype, "pandas", "PeriodDtype"):
        series = series.dt.to_timestamp()
    elif is_instance_of(series.array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return _convert_numpy(series.to_numpy(dtype.numpy_dtype, na_value=0), series.isna().to_numpy())
    return _convert_numpy(np.asarray(series))


def _convert_polars(series: Any) -> ConvertedColumn:
    if series.dtype.is_nested() or str(series.dtype).endswith("Int128"):
        return _convert_numpy(to_object_array(series.to_list()))
    # `to_numpy` would convert integers with nulls to floats, which loses digits.
    if series.null_count() > 0 and series.dtype.is_integer():
        return _convert_numpy(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return _convert_numpy(series.to_numpy())


def _convert_arrow(array: Any) -> ConvertedColumn:
    types = sys.modules["pyarrow"].types
    if (texts := convert_arrow_texts(array)) is not None:
        array = texts
    elif types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    missing = None
    if array.null_count > 0 and types.is_integer(array.type):
        array, missing = array.fill_null(0), array.is_null().to_numpy(zero_copy_only=False)
    try:
        return _convert_numpy(array.to_numpy(zero_copy_only=False), missing)
    except (NotImplementedError, ValueError):
        return ConvertedColumn(str(array.type), np.zeros(len(array)))


def _convert_numpy(values: Array, missing: Array | None = None) -> ConvertedColumn:
    dtype = values.dtype
    if values.ndim > 1:
        return _convert_objects(to_object_array(values), None)
    if dtype in _ZERO_COPY_DTYPES:
        return ConvertedColumn("numbers", values, missing)
    if dtype.kind in _WIDEST_DTYPES:
        return ConvertedColumn("numbers", values.astype(_WIDEST_DTYPES[dtype.kind]), missing)
    if dtype.kind == "M":
        since_epoch = values.astype("M8[us]") - np.datetime64(0, "us")
        return ConvertedColumn("times", since_epoch / np.timedelta64(1, "s"), missing)
    if dtype.kind in "OSUT":
        return _convert_objects(values.astype(object, copy=False), missing)
    return ConvertedColumn(str(dtype), np.zeros(len(values)))


def _convert_objects(values: Array, masked: Array | None) -> ConvertedColumn:
    types = set(map(type, values))
    missing = _find_missing(values, types)
    if masked is not None:
        missing |= masked
    if not missing.any():
        return _convert_non_missing(values, types)
    present = values[~missing]
    kind, converted, _ = _convert_non_missing(present, set(map(type, present)))
    filled = np.full(len(values), "", object) if kind == "texts" else np.zeros(len(values), converted.dtype)
    filled[~missing] = converted
    return ConvertedColumn(kind, filled, missing)


def _find_missing(values: Array, types: set[type]) -> Array:
    def match_types(target_types: set[type]) -> Array:
        if not target_types:
            return np.zeros(len(values), bool)
        return np.fromiter(map(target_types.__contains__, map(type, values)), bool, len(values))

    missing = match_types({kind for kind in types if kind.__name__ in ("NoneType", "NAType", "NaTType")})
    is_float = match_types({kind for kind in types if issubclass(kind, (float, np.floating))})
    missing[is_float] = np.isnan(values[is_float].astype(float))
    return missing


def _convert_non_missing(values: Array, types: set[type]) -> ConvertedColumn:
    def are_all_instances(*target_types: type) -> bool:
        return all(issubclass(kind, target_types) for kind in types)

    def convert_to_texts(convert: Callable[[Any], str]) -> ConvertedColumn:
        return ConvertedColumn("texts", np.fromiter(map(convert, values), object, len(values)))

    try:
        if are_all_instances(bool, np.bool_):
            return ConvertedColumn("numbers", values.astype(bool))
        if are_all_instances(str):
            return ConvertedColumn("texts", values)
        if are_all_instances(numbers.Integral):
            return _convert_integers(values)
        if are_all_instances(numbers.Real, decimal.Decimal):
            reals = values.astype(float)
            are_integral = np.isfinite(reals).all() and (reals == np.floor(reals)).all()
            are_exact = are_integral and are_all_instances(numbers.Integral, decimal.Decimal)
            return (
                _convert_integers(np.fromiter(map(int, values), object))
                if are_exact
                else ConvertedColumn("numbers", reals)
            )
        if are_all_instances(np.datetime64):
            return _convert_numpy(values.astype("M8[us]"))
        if are_all_instances(bytes):
            return convert_to_texts(bytes.decode)
        if are_all_instances(*_STRINGIFIED_TYPES):
            return convert_to_texts(str)
        if are_all_instances(*LIST_TYPES):
            return ConvertedColumn("texts", to_object_array(join_lists(values)))
    except (TypeError, ValueError, OverflowError):
        pass  # Bytes that are not UTF-8, or lists of unsupported elements.
    return ConvertedColumn(" and ".join(sorted(kind.__name__ for kind in types)), np.zeros(len(values)))


def _convert_integers(values: Array) -> ConvertedColumn:
    low, high = int(values.min()), int(values.max())
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return ConvertedColumn("numbers", values.astype(dtype))
    return ConvertedColumn("texts", values.astype(str).astype(object))
