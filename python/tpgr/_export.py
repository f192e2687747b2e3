from . import _core
from ._reports import emit_notes
from ._types import Path


def export_log(state: Path, path: Path, *, wait: float = _core.default_wait, force: bool = False) -> None:
    """Writes a service's decision log as a CSV file, like `tpgr log`.

    Args:
        state: The service's state directory, or its `redis://` URL.
        path: The file to write. Only its owner can read it.
        wait: Seconds after which an impression without feedback counts as no reaction.
        force: Replace `path` even if it is not an earlier export.

    Raises:
        InputError: `state` cannot be read, or `path` is another kind of file and `force` is False.
    """
    emit_notes(_core.export_log(state, path, wait, force))
