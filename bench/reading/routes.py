"""The ways in which Polars and pandas can read a log into dense integer codes and float ratings.

Usage: routes.py ROUTE LOG SECONDS. Times one route, excluding imports, and prints one JSON object. SIGALRM
kills it after SECONDS, unless that is 0.
"""

import json
import re
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import csv

IDS = ["reviewerID", "asin"]
RATING = "overall"
Columns = list[Any]  # The users' codes, the items' codes and the ratings, as series of the library.


def encode_id_columns(encode: Callable[[str], Any]) -> Columns:
    """Uses one thread per column, because Arrow encodes a column on one thread and releases the GIL."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(encode, IDS))


def make_categorical(name: str) -> pl.Categorical:
    """By default Polars columns share their categories, which leaves gaps in each column's codes."""
    return pl.Categorical(pl.Categories(name))


def make_polars_schema(id_type: Callable[[str], Any] = lambda _: pl.String) -> dict[str, Any]:
    return {name: id_type(name) for name in IDS} | {RATING: pl.Float32}


def get_polars_codes(frame: pl.DataFrame) -> Columns:
    return [column.to_physical() for column in frame]


def read_polars_categorical(path: str) -> Columns:
    return get_polars_codes(pl.read_csv(path, schema=make_polars_schema(make_categorical)))


def read_polars_streaming(path: str) -> Columns:
    casts = [pl.col(name).cast(make_categorical(name)) for name in IDS]
    scan = pl.scan_csv(path, schema=make_polars_schema())
    return get_polars_codes(scan.with_columns(casts).collect(engine="streaming"))


def read_polars_cast(path: str) -> Columns:
    frame = pl.read_csv(path, schema=make_polars_schema())
    return [
        *encode_id_columns(lambda name: frame[name].cast(make_categorical(name)).to_physical()),
        frame[RATING],
    ]


def read_polars_join(path: str) -> Columns:
    rows = joined = pl.read_csv(path, schema=make_polars_schema()).lazy()
    for name in IDS:
        codes = rows.select(name).unique().with_row_index(f"{name} code").collect(engine="streaming")
        joined = joined.join(codes.lazy(), on=name)
    return list(joined.select(*(f"{name} code" for name in IDS), RATING).collect(engine="streaming"))


def read_polars_enum(path: str) -> Columns:
    frame = pl.read_csv(path, schema=make_polars_schema())
    casts = [pl.col(name).cast(pl.Enum(frame[name].unique())) for name in IDS]
    return get_polars_codes(frame.lazy().with_columns(casts).collect(engine="streaming"))


def get_pandas_codes(frame: pd.DataFrame) -> Columns:
    return [*(frame[name].cat.codes for name in IDS), frame[RATING]]


def read_arrow_table(path: str, id_type: pa.DataType, block_bytes: int) -> pa.Table:
    types = dict.fromkeys(IDS, id_type) | {RATING: pa.float32()}
    options = csv.ConvertOptions(column_types=types)
    return csv.read_csv(pa.memory_map(path), csv.ReadOptions(block_size=block_bytes), None, options)


def read_pandas_factorize(path: str) -> Columns:
    frame = pd.read_csv(path, engine="pyarrow", dtype_backend="pyarrow")
    return [
        *encode_id_columns(lambda name: frame[name].factorize()[0]),
        frame[RATING].astype("float32[pyarrow]"),
    ]


def read_pandas_encode(path: str) -> Columns:
    table = read_arrow_table(path, pa.string(), 4 << 20)
    codes = encode_id_columns(lambda name: table[name].dictionary_encode())
    indices = [pa.chunked_array([chunk.indices for chunk in column.chunks]) for column in codes]
    return [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in [*indices, table[RATING]]]


def read_pandas_dictionary(path: str) -> Columns:
    table = read_arrow_table(path, pa.dictionary(pa.int32(), pa.string()), 64 << 20)
    return get_pandas_codes(table.to_pandas())


def read_pandas_category(path: str) -> Columns:
    return get_pandas_codes(pd.read_csv(path, dtype=dict.fromkeys(IDS, "category") | {RATING: "float32"}))


ROUTES: dict[str, dict[str, Callable[[str], Columns]]] = {
    "Polars": {
        "`Categorical` in a streaming scan": read_polars_streaming,
        "`unique`, then a streaming join": read_polars_join,
        "`Categorical` in `read_csv`": read_polars_categorical,
        "a cast to `Categorical`, one thread per column": read_polars_cast,
        "`unique`, then a cast to `Enum`": read_polars_enum,
    },
    "pandas": {
        "pyarrow's reader and `dictionary_encode`, one thread per column": read_pandas_encode,
        "the pyarrow engine and `factorize`, one thread per column": read_pandas_factorize,
        "pyarrow's reader with dictionary columns": read_pandas_dictionary,
        "the C engine with `category`": read_pandas_category,
    },
}


def main(route: str, path: str, limit: str) -> None:
    read = next(routes[route] for routes in ROUTES.values() if route in routes)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    start = time.perf_counter()
    users, items, ratings = read(path)
    seconds = time.perf_counter() - start
    signal.alarm(0)
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    counts = {"rows": len(ratings), "users": int(users.max()) + 1, "items": int(items.max()) + 1}
    print(json.dumps({"seconds": seconds, "peak_bytes": peak, "counts": counts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
