"""`tpgr-parquet SOCKET ROLE PATH...` supplies the columns of Parquet files to the native `tpgr` command.

A request on the socket descriptor is two integers: a column index and a row count. A response is four
size-prefixed buffers: the type's name, the values, the text and the mask of missing cells. Integers
have 64 bits and the machine's byte order.

    Type                   Values                  Text
    int32, float64 ...     The cells
    times                  Unix seconds, float64
    texts                  Offsets into the text   UTF-8
    unreadable                                     The name of the column's type
    error                                          The message

The server sends the first response unprompted. It has the type texts: the row count, then the column names.
"""

import contextlib
import os
import socket
import struct
import sys
from typing import Any

import numpy as np

from ._core import InputError
from ._tables import fetch_column, read_parquet_columns

_REQUEST = struct.Struct("QQ")
_SIZE = struct.Struct("Q")

Response = tuple[bytes, Any, Any, Any]


class _PandasImportBlocker:
    """pyarrow imports pandas if it can, which takes longer than reading most files."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _encode_column(kind: str, values: Any, missing: Any = None) -> Response:
    mask = b"" if missing is None else missing
    if kind == "numbers":
        return values.dtype.name.encode(), values, b"", mask
    if kind == "times":
        return b"times", values, b"", mask
    if kind == "packed texts":
        offsets, text = values
        return b"texts", offsets, text[: offsets[-1]], mask
    if kind == "texts":
        cells = list(map(str.encode, values))
        return b"texts", np.cumsum([0, *map(len, cells)], dtype=np.int64), b"".join(cells), mask
    return b"unreadable", b"", kind.encode(), b""


def _send_response(connection: socket.socket, response: Response) -> None:
    for buffer in response:
        connection.sendall(_SIZE.pack(memoryview(buffer).nbytes))
        connection.sendall(buffer)


def _send_error(connection: socket.socket, error: Exception) -> None:
    _send_response(connection, (b"error", b"", os.fsencode(str(error)), b""))


def _serve_columns(connection: socket.socket, role: str, paths: list[str]) -> None:
    try:
        _, columns = read_parquet_columns(paths, role)
    except (InputError, ImportError) as error:
        _send_error(connection, error)
        return
    row_count = len(columns[0][1]) if columns else 0
    _send_response(connection, _encode_column("texts", [str(row_count), *(name for name, _ in columns)]))
    while request := connection.recv(_REQUEST.size, socket.MSG_WAITALL):
        index, row_count = _REQUEST.unpack(request)
        try:
            _send_response(connection, _encode_column(*fetch_column(columns[index][1], row_count, role)))
        except InputError as error:
            _send_error(connection, error)


def main() -> None:
    if len(sys.argv) < 4 or not sys.argv[1].isdigit():
        sys.exit("tpgr-parquet is run by the tpgr command; give the Parquet file to tpgr")
    sys.meta_path.insert(0, _PandasImportBlocker())
    # It stays open until exit, since the command would kill this process before a traceback is printed.
    connection = socket.socket(fileno=int(sys.argv[1]))
    with contextlib.suppress(ConnectionError):
        _serve_columns(connection, sys.argv[2], sys.argv[3:])
