"""Runs the command in a temporary directory, for the tests of the files that it reads and writes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

QUICK_OPTIONS = ["--rounds=2", "--episodes=8", "--steps=2", "--threads=1"]


def read_sections(content):
    """Parses a model file as docs/model-file.md specifies, independently of the library."""
    offset, sections = 32, {}
    while offset < len(content):
        size = int.from_bytes(content[offset + 88 : offset + 96], "little")
        sections[content[offset : offset + 88].rstrip(b"\0").decode()] = content[offset + 96 :][:size]
        offset += -(-(96 + size) // 64) * 64
    return sections


class Workspace:
    def __init__(self, command: Path, directory: Path) -> None:
        self.command = command
        self.directory = directory

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def start(self, *arguments: object, prefix: tuple[str, ...] = ()) -> subprocess.Popen:
        # LeakSanitizer does not work under a tracer.
        environment = os.environ | ({"ASAN_OPTIONS": "detect_leaks=0"} if prefix else {})
        command_line = [*prefix, self.command, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command_line, cwd=self.directory, env=environment, text=True, **pipes)

    def run(self, *arguments: object, status: int = 0) -> tuple[str, str]:
        """Returns standard output and standard error."""
        process = self.start(*arguments)
        output, errors = process.communicate()
        assert process.returncode == status, errors
        return output, errors

    def run_json(self, *arguments: object) -> dict:
        return json.loads(self.run(*arguments, "--json")[0])

    def train(self, *arguments: object, output: str = "model") -> None:
        self.run("train", *arguments, "-o", output, *QUICK_OPTIONS)

    def update(self, *arguments: object) -> dict:
        return self.run_json("update", "model", "-o", "model", *arguments)

    def write(self, name: str, *lines: str) -> str:
        (self / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def copy(self, source: str, target: str) -> None:
        shutil.copyfile(self / source, self / target)

    def list_files(self, pattern: str = "*") -> list[str]:
        return sorted(path.name for path in self.directory.glob(pattern))

    def read_pair(self, name: str = "model") -> dict[str, bytes]:
        """Returns the content of each file whose name starts with `name`, keyed by its suffix."""
        return {file.removeprefix(name): (self / file).read_bytes() for file in self.list_files(f"{name}*")}
