"""Writes the files that a release stores, with what that release reads from them.

    PYTHONPATH=RELEASED_PACKAGE:tests/python python tests/released/write_fixtures.py COMMAND DIRECTORY

tests/python/test_released_files.py checks that every directory here still opens whole. Add a directory for
each release that changes a format, and never regenerate one with a later build. All data is synthetic.
"""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from serving.client import get_item_ids
from serving.processes import Redis, Server

import tpgr

ITEM_COUNT = 40
GENRES = ("jazz", "metal", "folk")
HISTORY = [("i0", 1), ("i3", 1), ("i4", None)]
SESSIONS = ("rater", "Zoë / 日本", "erased")
COMMAND = os.path.abspath(sys.argv[1])
QUICK = ["--rounds=40", "--episodes=128", "--steps=8", "--seed=1"]


def run_command(*arguments):
    return subprocess.check_output([COMMAND, *map(str, arguments)], text=True, stderr=subprocess.DEVNULL)


def write_table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def write_inputs():
    random = np.random.default_rng(1)
    pairs = [(user, item) for user in range(60) for item in random.choice(ITEM_COUNT, 12, replace=False)]
    rows = [(f"u{user}", f"i{item}", 5 if (item - user) % 3 == 0 else 1) for user, item in pairs]
    timed = [(*row, 1_600_000_000 + 60 * index) for index, row in enumerate(rows)]
    write_table("ratings.csv", "user,item,rating,timestamp", timed)
    write_table("likes.csv", "user,item", [row[:2] for row in rows if row[2] == 5])
    write_table("counts.csv", "user,item,plays", [(*row[:2], row[2] ** random.integers(4)) for row in rows])
    items = [(f"i{item}", f"Song {item}", GENRES[item % 3]) for item in range(ITEM_COUNT + 2)]
    write_table("items.csv", "item,title,genre", items[:ITEM_COUNT])
    write_table("added.csv", "item,title,genre", items[ITEM_COUNT:])
    write_table("removed.csv", "item", [["i39"]])
    write_table("tree.csv", "item,path", [(item, genre) for item, _, genre in items[:ITEM_COUNT]])
    write_table("vectors.csv", "item,x,y", [(f"i{item}", item % 3, item / 40) for item in range(ITEM_COUNT)])


def train_models():
    for name, arguments in {
        "ratings": ["ratings.csv", "--items=items.csv"],
        "likes": ["likes.csv", "--forget-rows"],
        "counts": ["counts.csv", "--vectors=vectors.csv"],
        "paper": ["ratings.csv", "--preset=paper"],
        "tiring": ["ratings.csv", "--simulator=tiring", "--topics=3", "--tree=tree.csv"],
        "untrained": ["--items=items.csv", "--scale=1:5"],
    }.items():
        run_command("train", *arguments, *QUICK, "-o", f"{name}.tpgr")
    run_command("update", "ratings.tpgr", "--add=added.csv", "--remove=removed.csv", "-o", "edited.tpgr")


def write_state(store_option, store):
    """Serves ratings.tpgr until a model is promoted, then stores each type of record."""
    arguments = [COMMAND, "serve", "ratings.tpgr", "--port=0", store_option, store, "--retention-days=36500"]
    learning = ["--learn", "--learn-every=0.05", "--learn-duty=1", "--learn-batch=60", "--wait=0.2"]
    server = Server([*arguments, *learning, "--explore=0.9"], dict(os.environ))
    api = server.connect()
    while not api.send("GET", "/v1/promotions").expect_ok()["changes"]:
        for _ in range(60):
            page = api.recommend(session=f"v{time.time_ns()}", k=1, only=["i0", "i1"])
            api.rate(page, 0, 5 if get_item_ids(page) == ["i1"] else 1).expect_ok()
        time.sleep(2)
    server.stop(signal.SIGTERM)

    server = Server(arguments, dict(os.environ))
    api = server.connect()
    for method, item in (("PUT", "i7"), ("PUT", "i8"), ("DELETE", "i7")):
        api.send(method, f"/v1/hidden/{item}").expect_ok()
    for session in SESSIONS:
        page = api.recommend(session=session, k=3, where={"genre": "jazz"}, exclude=["i0"])
        for position, rating in ((0, 5), (1, None), (0, 2)):
            api.rate(page, position, rating).expect_ok()
        api.post("events", id="e1", session=session, item="i1", rating=4).expect_ok()
        api.recommend(session=session, k=2, repeats=True, history=[{"item": "i2", "rating": 5}])
    api.rate(api.recommend(k=1), 0, 3).expect_ok()
    api.send("DELETE", "/v1/sessions/erased").expect_ok()
    expected = {
        "routes": {
            path: api.send("GET", path).expect_ok() for path in ("/v1/model", "/v1/hidden", "/v1/promotions")
        },
        "histories": {session: api.get_history(session) for session in SESSIONS},
    }
    server.stop(signal.SIGTERM)
    time.sleep(2)
    return expected | {"log": run_command("log", store, "--wait=1").splitlines()}


def describe_model(path):
    model = tpgr.load(path)
    entries = model.session(HISTORY).recommend(5)
    return {
        "info": dict(model.info()),
        "tree": run_command("tree", path, "--csv").splitlines(),
        "scores": {entry.item: entry.score for entry in entries},
    }


class TargetEnvironment(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1)
        return self.target, {}

    def step(self, action):
        return self.target, -abs(action / 1.5 - 1 - self.target[0]), True, False, {}


def write_pickles():
    model = tpgr.train("ratings.csv", items="items.csv", rounds=40, episodes=128, steps=8, seed=1)
    session = model.session(HISTORY, seed=7)
    entries = session.recommend(5, explore=0.5)
    policy = tpgr.train_policy(TargetEnvironment(), episodes=2000, seed=1)
    policy.save("policy.tree")
    objects = {
        "model": model,
        "session": session,
        "filter": model.filter(where={"genre": "jazz"}, exclude=["i6"]),
        "entries": entries,
        "policy": policy,
        "comparison": tpgr.compare("ratings.csv", methods=["random", "popularity"], seeds=1),
    }
    Path("objects.pickle").write_bytes(pickle.dumps(objects))
    return {
        "report": dict(model.report),
        "eligible_items": objects["filter"].eligible_items,
        "entries": [[entry.item, entry.score, entry.probability, entry.title] for entry in entries],
        "actions": policy.act(np.linspace(-1, 1, 9)[:, None]).tolist(),
        "comparison": str(objects["comparison"]),
    }


def main():
    directory = Path(sys.argv[2])
    directory.mkdir()
    os.chdir(directory)
    write_inputs()
    train_models()
    expected = {"sqlite": write_state("--state", "sqlite"), "pickles": write_pickles()}
    with tempfile.TemporaryDirectory() as redis_directory:
        redis = Redis(Path(redis_directory), {})
        expected["redis"] = write_state("--store", redis.url)
        subprocess.run(["redis-cli", "-u", redis.url, "SAVE"], check=True)
        redis.stop()
        shutil.copy(Path(redis_directory) / "dump.rdb", "redis.rdb")
    run_command("update", "untrained.tpgr", "--log=sqlite", "--wait=1", "-o", "learned.tpgr")
    expected["models"] = {path.name: describe_model(path) for path in sorted(Path().glob("*.tpgr"))}
    Path("expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")
    for path in [*Path().glob("*.csv"), *Path().glob("sqlite/state.db-*")]:
        if path.name != "ratings.csv":
            path.unlink()


if __name__ == "__main__":
    main()
