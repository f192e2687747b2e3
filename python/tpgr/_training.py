import contextlib
import os
from typing import Unpack

from . import _core
from ._keywords import ReadKeywords, TrainKeywords
from ._model import Model
from ._options import document_options, encode_options
from ._progress import ProgressDisplay
from ._reports import Report, emit_notes, make_report
from ._tables import require_data
from ._types import Path, ProgressOption, Table


@document_options("Read")
def inspect(data: Table, **options: Unpack[ReadKeywords]) -> Report:
    """Reports how an interaction log would be read, without training.

    Args:
        data: An interaction log, as for `train`.

    Returns:
        A report of the columns, the kind of feedback and the numbers of rows, users and items.

    Raises:
        InputError: The log cannot be read, or is ambiguous. The message names the option to pass.
    """
    return make_report(_core.inspect(require_data(data), encode_options(options)))


@document_options("Train", "Read")
def train(
    data: Table = None,
    *,
    items: Table = None,
    checkpoint: Path | None = None,
    progress: ProgressOption = None,
    **options: Unpack[TrainKeywords],
) -> Model:
    """Trains a model on an interaction log.

    Args:
        data: Rows of a user, an item and, optionally, a rating and a time: a path, a list of paths, a
            table or a sparse users x items matrix.
        items: A table with an id column, titles and attributes. Without `data`, the result is an
            untrained model that can learn from a log of its own decisions.
        checkpoint: A file to which an interrupted call saves its state. The same call resumes from it,
            and deletes it on completion.
        progress: True or False to print progress or not; by default it is printed in terminals and
            notebooks. It may also be a function that receives each `Progress`, and that can raise
            StopIteration to end training with the best model so far.

    Returns:
        The model. Its `report` has the metrics on validation users.

    Raises:
        InputError: The data or an option is invalid.
        TypeError: A keyword is unknown or has the wrong type, or neither `data` nor `items` is given.
        RuntimeError: `progress` raised StopIteration on its first call, before a model existed.
    """
    with ProgressDisplay(progress) as display:
        source = require_data(data) if items is None else data
        native, rendered = _core.train(
            source, items, checkpoint, encode_options(options), display.on_read, display.callback
        )
    report = make_report(rendered)
    if report["stopped"] == "diverged":
        emit_notes(["training diverged; kept the best model before that. Lower learning_rate"])
    if checkpoint is not None and report["stopped"] != "interrupted":
        with contextlib.suppress(FileNotFoundError):
            os.remove(checkpoint)
    return Model(native, report)
