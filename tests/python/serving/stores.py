"""Reads SQLite and Redis with their own clients, independently of the server's code."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from serving.client import Json
from serving.processes import Redis

READ_ENTRIES_SCRIPT = """
local entries = {}
for _, key in ipairs(redis.call('KEYS', 'tpgr:list:*')) do
  for _, entry in ipairs(redis.call('LRANGE', key, 0, -1)) do table.insert(entries, entry) end
end
return '[' .. table.concat(entries, ',') .. ']'
"""


def get_logged_id(decision: str) -> str:
    """Strips the session suffix, which a record omits because its stream name contains it."""
    return decision.partition(".")[0]


def read_sqlite_records(directory: Path) -> list[Json]:
    with closing(sqlite3.connect(directory / "state.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [json.loads(record) for (record,) in database.execute("SELECT record FROM records")]


def read_redis_records(redis: Redis) -> list[Json]:
    entries = subprocess.check_output(
        ["redis-cli", "-u", redis.url, "--raw", "EVAL", READ_ENTRIES_SCRIPT, "0"]
    )
    return [entry["record"] for entry in json.loads(entries)]


def run_redis_command(redis: Redis, *command: object) -> str:
    arguments = ["redis-cli", "-u", redis.url, "--raw", *map(str, command)]
    return subprocess.check_output(arguments, text=True).strip()
