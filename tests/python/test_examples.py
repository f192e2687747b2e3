import subprocess
import sys
from pathlib import Path

import pytest

import tpgr

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/python").glob("[0-9]*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(tpgr.__file__).parents[1]))
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout
