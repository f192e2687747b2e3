"""Injects faults into the processes of one test, through fault_injection.cpp."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from serving.fixtures import ServerHarness


class FaultInjector:
    """Affects every server that `harness` starts from now on, and its Redis."""

    def __init__(self, harness: ServerHarness, library: Path) -> None:
        self.path = harness.directory / "faults"
        self.path.write_bytes(bytes(16))
        sanitizer_options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        harness.env |= {
            "LD_PRELOAD": str(library),
            "TPGR_TEST_FAULTS": str(self.path),
            "ASAN_OPTIONS": sanitizer_options,
        }
        if harness.redis:
            harness.redis.stop()
            harness.redis.env = harness.env
            harness.redis.start()

    def set_clock_offset(self, days: float) -> None:
        self.write_field(0, round(days * 86400))

    def set_sync_failure(self, enabled: bool) -> None:
        self.write_field(1, enabled)

    def write_field(self, index: int, value: int) -> None:
        with self.path.open("r+b") as file:
            file.seek(8 * index)
            file.write(struct.pack("q", value))


@pytest.fixture(scope="session")
def fault_library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    library = tmp_path_factory.mktemp("faults") / "fault_injection.so"
    source = Path(__file__).with_name("fault_injection.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", "-o", library, source], check=True)
    return library
