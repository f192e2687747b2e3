import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from serving.client import Client
from serving.processes import Daemon, Redis, Server
from serving.stores import read_redis_records, read_sqlite_records

MARKUP = '<img src=x onerror="document.title=1"><b>Bold</b> & "é"'


class ServerHarness:
    """Owns a test's directory, its model file and the processes that it starts."""

    def __init__(self, command: Path, model: Path, directory: Path) -> None:
        self.command = command
        self.directory = directory
        self.model = Path(shutil.copy(model, directory / "model.tpgr"))
        self.redis: Redis | None = None
        self.daemons: list[Daemon] = []
        self.env = {name: value for name, value in os.environ.items() if name != "TPGR_API_KEY"}

    def use_redis(self, **overrides: str) -> Redis:
        self.redis = Redis(self.directory, overrides)
        self.daemons.append(self.redis)
        return self.redis

    def build_arguments(self, *options: object, explore: float = 0) -> list[str]:
        store = ["--store", self.redis.url] if self.redis else []
        arguments = [self.command, "serve", self.model, "--port", 0, "--explore", explore, *store, *options]
        return [str(word) for word in arguments]

    def start_server(self, *options: object, explore: float = 0) -> Server:
        server = Server(self.build_arguments(*options, explore=explore), self.env)
        self.daemons.append(server)
        return server

    def get_startup_error(self, *options: object) -> str:
        """Asserts that the server exits with status 2 at startup, and returns its standard error."""
        run = subprocess.run(
            self.build_arguments(*options), capture_output=True, text=True, env=self.env, timeout=20
        )
        assert run.returncode == 2 and "listening on" not in run.stderr, run.stderr
        return run.stderr

    def read_records(self, kind: str) -> list[dict]:
        """Reads the records of type `kind` directly from the store. Stop every server first."""
        records = (
            read_redis_records(self.redis) if self.redis else read_sqlite_records(Path(f"{self.model}.state"))
        )
        return [record for record in records if record["type"] == kind]

    def replace_model(self, content: bytes) -> None:
        (self.directory / "next").write_bytes(content)
        (self.directory / "next").replace(self.model)


@pytest.fixture(scope="session")
def model_files(command: Path, ratings: Path, titles: Path) -> list[Path]:
    """Two different models of one catalog, in which every title contains HTML markup."""
    catalog = titles.with_name("markup.csv")
    quoted = MARKUP.replace('"', '""')
    rows = (line.split(",") for line in titles.read_text().splitlines()[1:])
    lines = (f'{item},"{title} {quoted}",{genre}\n' for item, title, genre in rows)
    catalog.write_text("item,title,genre\n" + "".join(lines))
    files = [ratings.with_name(f"served-{seed}.tpgr") for seed in range(2)]
    for seed, file in enumerate(files):
        options = ["--rounds=20", "--episodes=64", "--steps=8", f"--seed={seed}"]
        subprocess.run([command, "train", ratings, "--items", catalog, "-o", file, *options], check=True)
    return files


@pytest.fixture
def harness(command: Path, model_files: list[Path], tmp_path: Path) -> Iterator[ServerHarness]:
    harness = ServerHarness(command, model_files[0], tmp_path)
    yield harness
    for daemon in reversed(harness.daemons):
        daemon.stop()


@pytest.fixture(params=["sqlite", "redis"])
def any_store_harness(harness: ServerHarness, request: pytest.FixtureRequest) -> ServerHarness:
    if request.param == "redis":
        harness.use_redis()
    return harness


@pytest.fixture
def api(harness: ServerHarness) -> Client:
    return harness.start_server().connect()


@pytest.fixture
def any_store_api(any_store_harness: ServerHarness) -> Client:
    return any_store_harness.start_server().connect()
