import os
import subprocess
import sys
from pathlib import Path

import pytest

TRAIN_IN_PYTHON = """
import sys, tpgr
try:
    tpgr.train(sys.argv[1:])
except tpgr.InputError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
"""


@pytest.mark.parametrize("interface", ["command", "python"])
def test_truncating_a_log_during_a_read_is_an_input_error(
    command: Path, tmp_path: Path, interface: str
) -> None:
    # A file of per-movie blocks is parsed only after the next file is open, so a pipe can pause the read.
    log, pipe = tmp_path / "log.txt", tmp_path / "pipe"
    log.write_text("1:\n" + "".join(f"{user},5\n" for user in range(5000)))
    os.mkfifo(pipe)
    python = [sys.executable, "-X", "faulthandler", "-c", TRAIN_IN_PYTHON]
    arguments = [command, "inspect"] if interface == "command" else python
    with subprocess.Popen([*arguments, log, pipe], stderr=subprocess.PIPE, text=True) as process:
        with pipe.open("w") as writer:
            os.truncate(log, 0)
            writer.write("2:\n7,5\n")
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 2, errors
    assert f"{log}: the file was truncated or overwritten" in errors
