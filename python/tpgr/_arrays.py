"""Converts array-like arguments to the contiguous arrays that `_core` takes. `name` is for messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import InputError


def _to_checked_array(values: Any, name: str, dtype_kinds: str, expected: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name}: the rows differ in length; give an array of {expected}") from error
    if array.size > 0 and array.dtype.kind not in dtype_kinds:
        raise InputError(f"{name}: got {values!r:.60}; give {expected}")
    return array


def to_int64_array(values: Any, name: str) -> NDArray[np.int64]:
    return np.asarray(_to_checked_array(values, name, "iu", "integers"), np.int64, order="C")


def to_float32_array(values: Any, name: str) -> NDArray[np.float32]:
    return np.asarray(_to_checked_array(values, name, "biuf", "numbers"), np.float32, order="C")


def to_float64_vector(values: Any, name: str) -> NDArray[np.float64]:
    array = _to_checked_array(values, name, "biuf", "numbers")
    if array.ndim != 1:
        raise InputError(f"{name} has the shape {array.shape}; give a 1-D array")
    return np.asarray(array, np.float64, order="C")
