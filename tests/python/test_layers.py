"""Builds a small project with the real src/CMakeLists.txt, to check that it enforces the layer order."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("layers")
    shutil.copytree(REPOSITORY / "cmake", root / "cmake")
    definitions = (REPOSITORY / "src/CMakeLists.txt").read_text()
    for layer in re.search(r"set\(layers([^)]*)\)", definitions)[1].split():
        (root / "src" / layer).mkdir(parents=True)
        (root / "src" / layer / "header.h").touch()
        (root / "src" / layer / "source.cpp").touch()
    (root / "src/CMakeLists.txt").write_text(definitions)
    (root / "src/experiment/report").mkdir()
    (root / "src/experiment/report/CMakeLists.txt").touch()
    (root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(layers CXX)\nadd_library(tpgr)\nadd_subdirectory(src)\n"
    )
    subprocess.run(["cmake", "-G", "Ninja", "-S", root, "-B", root / "build"], check=True)
    return root


@pytest.mark.parametrize(
    ("header", "is_allowed"),
    [
        ("base/header.h", True),
        ("models/two_stage/header.h", True),
        ("models/baselines/header.h", False),
        ("model/header.h", False),
        ("../../api/header.h", False),
    ],
)
def test_only_an_include_of_a_later_layer_fails_the_build(project, header, is_allowed):
    (project / "src/models/two_stage/source.cpp").write_text(f'#include "{header}"\n')
    result = subprocess.run(
        ["cmake", "--build", project / "build", "--target", "tpgr_models_two_stage"],
        capture_output=True,
        text=True,
    )
    output = " ".join((result.stdout + result.stderr).split())
    assert (result.returncode == 0) == is_allowed, output
    assert ("against the order of the layers" not in output) == is_allowed, output
