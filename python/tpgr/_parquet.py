"""Reads Parquet columns lazily, because a log's unused columns are often its largest."""

from __future__ import annotations

import importlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _core

_MAX_INSPECTED_ENTRIES = 1000
_SIGNATURE_BYTES = 64 << 10


def is_parquet_path(path: str) -> bool:
    """Like the C++ function of this name, but the suffix is sufficient."""
    if path.lower().rstrip("/").endswith((".parquet", ".pq")):
        return True
    if not os.path.isdir(path):
        return _has_signature(Path(path))
    entries = itertools.islice(Path(path).rglob("*"), _MAX_INSPECTED_ENTRIES)
    return not os.path.exists(Path(path, "state.db")) and any(map(_has_signature, entries))


def _has_signature(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" and b"\0" in file.read(_SIGNATURE_BYTES)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise _core.InputError(f"{name}: no such file; check the path") from error
    except (OSError, ValueError, NotImplementedError) as error:
        raise _core.InputError(f"{name}: not readable as Parquet ({error}); get a complete copy") from error


def _get_file_versions(paths: list[str]) -> list[tuple[int, int, int]]:
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]


class ParquetTable:
    """Parquet files and partitioned directories as one table, with the union of their columns."""

    def __init__(self, paths: list[str]) -> None:
        self.name = paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
        try:
            arrow, datasets = map(importlib.import_module, ("pyarrow", "pyarrow.dataset"))
        except ImportError as error:
            raise ImportError(
                f"{self.name}: reading Parquet needs pyarrow; run `pip install pyarrow`, or convert it to CSV"
            ) from error
        files: list[str] = []
        for path in paths:
            with _translate_errors(path):
                # pyarrow never parses an absolute path as a URL.
                files += datasets.dataset(os.path.abspath(path), format="parquet").files
        if len(set(map(os.path.realpath, files))) < len(files):
            raise _core.InputError(
                f"{self.name}: a file is given twice, so its rows would count twice; give it once"
            )
        options = {"format": "parquet", "partitioning": "hive"}
        if len(paths) == 1 and os.path.isdir(paths[0]):
            options["partition_base_dir"] = os.path.abspath(paths[0])
        with _translate_errors(self.name):
            self._file_versions = _get_file_versions(files)
            self._dataset = datasets.dataset(files, **options)
            self._schemas = [fragment.physical_schema for fragment in self._dataset.get_fragments()]
            self.row_count: int = self._dataset.count_rows()
        # By default the first file's schema applies, and the other files' additional columns are dropped.
        if any(schema != self._schemas[0] for schema in self._schemas):
            try:
                schema = arrow.unify_schemas([self.schema, *self._schemas], promote_options="permissive")
            except arrow.ArrowException as error:
                raise _core.InputError(
                    f"{self.name}: the Parquet files disagree ({error}); give each column one type"
                ) from error
            self._dataset = datasets.dataset(files, schema, **options)

    @property
    def schema(self) -> Any:
        return self._dataset.schema

    def read_column(self, name: str, row_count: int) -> Any:
        with _translate_errors(self.name):
            if row_count == self.row_count:
                table = self._dataset.to_table(columns=[name])
            else:
                batch_size = max(row_count, 1)
                table = self._dataset.head(row_count, [name], batch_size=batch_size, batch_readahead=0)
            is_unchanged = _get_file_versions(self._dataset.files) == self._file_versions
        if not is_unchanged:
            raise _core.InputError(
                f"{self.name}: the file was overwritten while it was being read; try again, or read a copy"
            )
        return table[0]

    def get_index_columns(self) -> dict[str, Any]:
        """Returns the levels of a pandas index by name. pandas stores a RangeIndex as metadata only."""
        columns: dict[str, Any] = {}
        ranges: dict[str, list[Any]] = {}
        for schema in self._schemas:
            for level in (schema.pandas_metadata or {}).get("index_columns", []):
                if isinstance(level, str):
                    columns[level] = ParquetColumn(self, level)
                elif level["name"] is not None:
                    values = np.arange(level["start"], level["stop"], level["step"])
                    ranges.setdefault(str(level["name"]), []).append(values)
        for name, parts in ranges.items():
            # The metadata is stale if another tool has filtered or partitioned the rows.
            if name not in self.schema.names and sum(map(len, parts)) == self.row_count:
                columns[name] = np.concatenate(parts)
        return {
            name: column
            for name, column in columns.items()
            if name in self.schema.names or not isinstance(column, ParquetColumn)
        }


@dataclass(frozen=True)
class ParquetColumn:
    table: ParquetTable
    name: str

    def __len__(self) -> int:
        return self.table.row_count

    def read_rows(self, row_count: int) -> Any:
        return self.table.read_column(self.name, row_count)
