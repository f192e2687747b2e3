import math
import os
import sys
import time
from typing import Self

from ._core import Progress
from ._reports import make_report
from ._types import ProgressOption


class ProgressDisplay:
    """Forwards progress to a user's callback, or prints it. Terminals and notebooks get one updating line.

    Use it as a context manager, and pass `callback` to the binding.
    """

    def __init__(self, option: ProgressOption) -> None:
        if not (option is None or isinstance(option, bool) or callable(option)):
            raise TypeError(f"progress has type {type(option).__name__}; give True, False or a function")
        is_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        # Notebooks display standard error as a failure.
        self._stream = sys.stdout if is_notebook else sys.stderr
        self._is_terminal = self._stream is not None and self._stream.isatty()
        self._overwrites_line = is_notebook or self._is_terminal
        self._is_visible = self._stream is not None and (
            option is True or (option is None and self._overwrites_line)
        )
        self.callback = option if callable(option) else self._print_progress if self._is_visible else None
        self._start_time = time.monotonic()
        self._last_print_time = -math.inf
        self._stage = ""
        self._line_width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._line_width > 0:
            print(file=self._stream, flush=True)

    def on_read(self, rendered: tuple[str, str]) -> None:
        """Prints the data summary and emits its notes, before training starts."""
        if self._is_visible:
            print(rendered[1], end="", file=self._stream, flush=True)
        make_report(rendered)

    def _print_progress(self, progress: Progress) -> None:
        seconds = time.monotonic() - self._start_time
        if progress.stage == self._stage and seconds < self._last_print_time + (
            0.1 if self._overwrites_line else 2
        ):
            return
        self._stage, self._last_print_time = progress.stage, seconds
        line = f"{seconds:5.1f}s {progress}"
        if self._overwrites_line:
            # A line that wraps cannot be overwritten.
            columns = os.get_terminal_size(2).columns if self._is_terminal and os.isatty(2) else 0
            line = line.ljust(self._line_width)[: columns - 1 if columns else None]
            self._line_width = len(line)
        print(f"\r{line}" if self._overwrites_line else f"{line}\n", end="", file=self._stream, flush=True)
