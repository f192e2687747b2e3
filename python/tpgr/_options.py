"""Keyword options. Their names, defaults and help texts are declared once, in the C++ library."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _core

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Option(NamedTuple):
    keyword: str
    kind: str
    default: object
    choices: str
    help: str


def get_options(group: str) -> list[Option]:
    return [Option(*row) for row in _core.options[group]]


def document_options(*groups: str) -> Callable[[_Function], _Function]:
    """Returns a decorator that lists the options of `groups` in a function's signature and docstring."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        parameters = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:"]
        for option in (option for group in groups for option in get_options(group)):
            parameter = inspect.Parameter(
                option.keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default
            )
            parameters.setdefault(option.keyword, parameter)
            line = f"{option.keyword}: {option.help.removesuffix('.')}."
            if option.choices:
                line += f" One of {option.choices.replace('|', ', ')}."
            if option.default is not None:
                line += f" Default: {option.default!r}."
            lines += textwrap.wrap(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        function.__doc__ = "\n".join(lines)
        function.__dict__["__signature__"] = signature.replace(parameters=list(parameters.values()))
        return function

    return decorate


def _format_cell(value: object) -> str:
    """Returns the text that the C++ readers produce for `value` in a table."""
    if value is None:
        raise TypeError("where holds None; give the value to match, or leave the key out")
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)


def _join_alternatives(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "|".join(map(_format_cell, value))
    return _format_cell(value)


def encode_context(context: object) -> dict[str, str]:
    """Returns each value as the text of a table's cell, which is empty for None and NaN."""
    if not isinstance(context, Mapping):
        raise TypeError(f'context has type {type(context).__name__}; give a dict such as {{"country": "DE"}}')
    encoded = {}
    for key, value in context.items():
        if isinstance(value, Iterable) and not isinstance(value, str):
            raise TypeError(f"context[{key!r}] has type {type(value).__name__}; give one text or number")
        is_missing = value is None or (isinstance(value, float | np.floating) and np.isnan(value))
        encoded[str(key)] = "" if is_missing else _format_cell(value)
    return encoded


def encode_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Converts options that are tuples, mappings, numbers or dates to the strings that the library parses."""
    encoded = dict(options)
    for keyword, value in options.items():
        if keyword == "scale" and isinstance(value, tuple | list):
            encoded[keyword] = ":".join(map(str, value))
        elif keyword in ("columns", "item_columns") and isinstance(value, Mapping):
            encoded[keyword] = ",".join(
                f"{role}={'none' if column is None else column}" for role, column in value.items()
            )
        elif keyword == "events" and isinstance(value, Mapping):
            encoded[keyword] = ",".join(f"{name}={weight}" for name, weight in value.items())
        elif keyword in ("unrated", "time") and value is not None:
            encoded[keyword] = str(value)
        elif keyword == "where" and isinstance(value, Mapping):
            encoded[keyword] = [f"{key}={_join_alternatives(values)}" for key, values in value.items()]
        elif keyword == "context" and isinstance(value, Mapping):
            encoded[keyword] = [f"{key}={text}" for key, text in encode_context(value).items()]
        elif keyword == "context_columns" and isinstance(value, tuple | list):
            encoded[keyword] = ",".join(map(str, value))
        elif keyword in ("methods", "sweeps") and isinstance(value, str):
            encoded[keyword] = value.split(",")
    return encoded
