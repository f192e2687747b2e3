from collections.abc import Callable, Iterable, Mapping
from datetime import date
from os import PathLike
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from ._core import Progress

Path: TypeAlias = str | PathLike[str]
Id: TypeAlias = str | SupportsIndex
# A path, a data frame, an Arrow table, a sparse matrix or ids. Their packages are optional, hence Any.
Table: TypeAlias = Any
# Unix seconds, ISO 8601 text, a date or a datetime. The default zone is UTC.
Time: TypeAlias = SupportsFloat | str | date | np.datetime64
Rating: TypeAlias = SupportsFloat | None
History: TypeAlias = Iterable[Id | tuple[Id, Rating] | tuple[Id, Rating, Time | None]] | Mapping[Any, Rating]
Where: TypeAlias = str | Iterable[str] | Mapping[str, object]
# A value is text, a number or a bool. None and NaN are missing values.
Context: TypeAlias = Mapping[str, object]
ProgressOption: TypeAlias = bool | Callable[[Progress], object] | None
