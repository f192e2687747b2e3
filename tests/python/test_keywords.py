"""Keeps the typed keywords in step with the library's options. Run this file to rewrite them."""

import inspect
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import tpgr
from tpgr import _core
from tpgr._options import Option, options_of

KEYWORDS = Path(__file__).parents[2] / "python/tpgr/_keywords.py"
HEADER = '''"""The options of each call, for type checkers. tests/python/test_keywords.py writes this file."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from ._types import Table, Where
'''
KINDS = {"source": "Table", "floats": "float | Iterable[float]", "strs": "str | Iterable[str]"}
BASES = {"Read": "TypedDict", "Policy": "TypedDict", "Estimate": "EvaluateKeywords"}
PYTHON_FORMS = {
    "scale": "str | tuple[float, float]",
    "events": "str | Mapping[str, float]",
    "unrated": "str | float",
    "columns": "str | Mapping[str, str | int | None]",
    "item_columns": "str | Mapping[str, str | int | None]",
    "where": "Where",
}


def annotation(option: Option) -> str:
    if option.choices and option.kind == "str":
        choices = ", ".join(f'"{choice}"' for choice in option.choices.split("|"))
        return f"Literal[{choices}]" if len(choices) < 80 else f"Literal[\n        {choices}\n    ]"
    return PYTHON_FORMS.get(option.keyword) or KINDS.get(option.kind, option.kind)


def typed_keywords() -> str:
    text = HEADER
    for group in _core.options:
        base = BASES.get(group, "ReadKeywords")
        text += f"\n\nclass {group}Keywords({base}, total=False):\n"
        # The history is the first argument of its call.
        text += "".join(
            f"    {o.keyword}: {annotation(o)}\n" for o in options_of(group) if o.keyword != "history"
        )
    return text


def test_typed_keywords_are_up_to_date() -> None:
    assert KEYWORDS.read_text() == typed_keywords(), f"run python {__file__}"


@pytest.mark.parametrize(
    ("verb", "function"),
    [
        ("inspect", tpgr.inspect),
        ("train", tpgr.train),
        ("recommend", tpgr.Model.recommend),
        ("eval", tpgr.Model.evaluate),
        ("update", tpgr.Model.update),
        ("compare", tpgr.compare),
    ],
)
def test_every_flag_is_a_documented_keyword(command: Path, verb: str, function: Callable[..., Any]) -> None:
    usage = subprocess.check_output([command, verb, "--help"], text=True)
    flags = set(re.findall(r"^  (?:-\w,)?--?([\w-]+)", usage, re.MULTILINE)) - {"help", "json", "output"}
    assert len(flags) >= 7
    for keyword in (flag.replace("-", "_") for flag in flags):
        assert keyword in inspect.signature(function).parameters
        assert re.search(rf"^ *{keyword}[=:]", function.__doc__ or "", re.MULTILINE)


if __name__ == "__main__":
    KEYWORDS.write_text(typed_keywords())
