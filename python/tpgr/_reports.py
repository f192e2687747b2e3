import json
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any


class Note(UserWarning):
    """The warning category for remarks about a successful call. The command prints them after "note:"."""


class Report(dict[str, Any]):
    """The result of a call: a dict with the keys of the command's JSON. `str` gives the command's text."""

    def __init__(self, rendered: tuple[str, str]) -> None:
        super().__init__(json.loads(rendered[0]))
        self._text = rendered[1].rstrip("\n")

    def __str__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text)


def emit_notes(notes: Iterable[str]) -> None:
    """Emits each note as a warning, attributed to the nearest caller outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, Note, stacklevel=level)


def make_report(rendered: tuple[str, str]) -> Report:
    """Builds a report from the library's (JSON, text) pair, and emits its notes as warnings."""
    report = Report(rendered)
    emit_notes(report["notes"])
    return report
