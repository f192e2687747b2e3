import html
import os
from collections.abc import Mapping
from typing import Unpack

from . import _core
from ._core import InputError
from ._keywords import CompareKeywords
from ._options import document_options, encode_options
from ._policy import Policy, make_custom_method
from ._progress import ProgressDisplay
from ._reports import Report, emit_notes
from ._tables import require_data
from ._types import Path, ProgressOption, Table


class Study(Report):
    """The result of `compare`, such as `study["methods"]["tpgr"]["reward"]`.

    A notebook displays it as the HTML report.
    """

    def __init__(self, rendered: tuple[str, str], page: str) -> None:
        super().__init__(rendered)
        self._page = page

    def save_report(self, path: Path, *, force: bool = False) -> None:
        """Writes the report as one self-contained HTML file.

        Args:
            path: The file to write.
            force: Replace `path` even if it is not a report.

        Raises:
            InputError: `path` is another kind of file and `force` is False.
        """
        _core.save_report(self._page, path, force)

    def _repr_html_(self) -> str:
        # The iframe isolates the page's styles and scripts from the notebook's.
        return (
            '<iframe sandbox="allow-scripts" style="width:100%;height:40rem;border:0" '
            f'title="tpgr report" srcdoc="{html.escape(self._page)}"></iframe>'
        )


def _check_report_path(report: Path, force: bool, *inputs: object) -> None:
    for path in inputs if os.path.exists(report) else ():
        if isinstance(path, str | os.PathLike) and os.path.exists(path) and os.path.samefile(path, report):
            raise InputError(f"{path}: the report would overwrite this input; give it another name")
    _core.check_report_destination(report, force)


@document_options("Compare", "Read")
def compare(
    data: Table,
    *,
    policies: Mapping[str, Policy] | None = None,
    config: Path | None = None,
    report: Path | None = None,
    force: bool = False,
    progress: ProgressOption = None,
    **options: Unpack[CompareKeywords],
) -> Study:
    """Trains several methods on the same users, and evaluates them on the same held-out users.

    Args:
        data: An interaction log, as for `train`.
        policies: Your own methods by name. Each implements `Policy`.
        config: A TOML file of options. Keyword arguments override it.
        report: Path of an HTML report to write.
        force: Replace `report` even if it is another kind of file.
        progress: As for `train`. If the callback raises StopIteration, the result has the methods that
            have finished.

    Returns:
        Each method's metrics.

    Raises:
        InputError: The data or an option is invalid, or `report` would overwrite an input.
    """
    if not isinstance(policies, Mapping | None):
        raise TypeError(f'policies has type {type(policies).__name__}; give a dict, as {{"mine": policy}}')
    if report is not None:
        _check_report_path(report, force, data, config, *options.values())
    title = os.path.basename(data) if isinstance(data, str | os.PathLike) else "data"
    with ProgressDisplay(progress) as display:
        custom_methods = [make_custom_method(name, policy) for name, policy in (policies or {}).items()]
        study = Study(
            *_core.compare(
                require_data(data),
                title,
                config,
                custom_methods,
                encode_options(options),
                display.on_read,
                display.callback,
            )
        )
    if report is not None:
        study.save_report(report, force=force)
    emit_notes(study["notes"])
    return study
