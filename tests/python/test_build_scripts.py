"""Runs the scripts with mock tools first on the PATH, so that nothing is installed or built."""

import os
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
BUILD_SCRIPTS = [
    *(
        f"scripts/{name}"
        for name in ("demo", "configure", "test", "test sanitize", "lint", "docs", "fuzz", "package")
    ),
    "bench/run",
    ".ci/run",
]


def run_with_mock_tools(
    directory: Path, script: str, cmake_version: str, gcc_version: str
) -> subprocess.CompletedProcess[str]:
    """Every package appears to be missing, and the first step of an installation fails with status 77."""
    mocks = {
        "cmake": f"echo cmake version {cmake_version}",
        "c++": f"echo '#define _GLIBCXX_RELEASE {gcc_version}'" if gcc_version else "exit 127",
        "dpkg-query": "exit 1",
        "apt-get": "exit 77",
        "sudo": "exit 77",
    }
    for name, body in mocks.items():
        (directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (directory / name).chmod(0o755)
    environment = {"PATH": f"{directory}:{os.defpath}"}
    path, *arguments = script.split()
    return subprocess.run(
        [REPOSITORY / path, *arguments], env=environment, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("script", BUILD_SCRIPTS)
def test_old_tools_are_reported_before_any_installation(tmp_path: Path, script: str) -> None:
    result = run_with_mock_tools(tmp_path, script, "3.25.1", "12")
    assert result.returncode == 1
    assert "CMake 4.4 or later, and `cmake` is version 3.25.1" in result.stderr
    assert "GCC 16 or later, and `c++` is version 12" in result.stderr
    assert "Installing" not in result.stderr


def test_a_missing_compiler_is_reported(tmp_path: Path) -> None:
    result = run_with_mock_tools(tmp_path, "scripts/demo", "4.4.0", "")
    assert result.returncode == 1
    assert "`c++` was not found" in result.stderr and "needs CMake" not in result.stderr


@pytest.mark.parametrize(("cmake_version", "gcc_version"), [("4.4.0", "16"), ("4.10.1", "17")])
def test_current_tools_reach_the_installation(tmp_path: Path, cmake_version: str, gcc_version: str) -> None:
    assert run_with_mock_tools(tmp_path, "scripts/demo", cmake_version, gcc_version).returncode == 77
