"""`python -m tpgr` runs the `tpgr` command that came with the package."""

import os
import shutil
import signal
import sys
from importlib import metadata


def _find_command() -> str:
    for package in metadata.distributions(name="tpgr"):
        for file in package.files or []:
            # auditwheel adds a second `tpgr` elsewhere, which would not find `tpgr-parquet`.
            if file.name == "tpgr-parquet":
                path = os.path.join(os.path.dirname(file.locate()), "tpgr")
                if os.access(path, os.X_OK):
                    return path
    return shutil.which("tpgr") or sys.exit("tpgr: the command is missing; install the package again")


if __name__ == "__main__":
    # Python ignores SIGPIPE, and the command would inherit that disposition.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    command = _find_command()
    os.execv(command, [command, *sys.argv[1:]])
