import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from serving.client import CONNECTION_ERRORS, Client, Json, get_item_ids
from serving.fixtures import ServerHarness
from serving.processes import Server, wait_until
from serving.stores import get_logged_id

USER_COUNT = 6
SLATES_PER_SESSION = 3


class LoadGenerator:
    """Runs concurrent sessions. Each request goes to a random server, and is retried until it succeeds."""

    def __init__(self, *servers: Server) -> None:
        self.servers = servers
        self.slates: list[Json] = []
        self.acknowledged: list[tuple[str, str, Json]] = []  # Session, route and request.
        self.failures: list[object] = []  # Errors of requests that reached a server and were retried.
        self.stop_requested = threading.Event()

    def __enter__(self) -> Self:
        self.pool = ThreadPoolExecutor(USER_COUNT)
        self.users = [self.pool.submit(self.run_sessions, user) for user in range(USER_COUNT)]
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_requested.set()
        self.pool.shutdown()
        for user in self.users:
            user.result()

    def wait_for_feedback(self, count: int = 20) -> None:
        target_count = len(self.acknowledged) + count
        wait_until(lambda: len(self.acknowledged) >= target_count or any(user.done() for user in self.users))

    def run_sessions(self, user: int) -> None:
        generator = random.Random(user)
        clients: dict[Server, Client] = {}

        def post_with_retries(route: str, **fields: Any) -> Json:
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                server = generator.choice(self.servers)
                try:
                    if server not in clients:
                        clients[server] = server.connect()
                    response = clients[server].post(route, **fields)
                    if response.status != 503:
                        return response.expect_ok()
                    self.failures.append(response.text)
                except CONNECTION_ERRORS as error:
                    if server in clients:
                        clients.pop(server).close()
                        self.failures.append(error)
                time.sleep(0.005)
            raise AssertionError(f"no response within 30 s; last error: {self.failures[-1:]}")

        def send_rating(session: str, route: str, /, **fields: Any) -> None:
            fields["rating"] = generator.randint(1, 5)
            post_with_retries(route, **fields)
            self.acknowledged.append((session, route, fields))

        for index in itertools.count():
            session = f"user {user}/{index}"
            send_rating(session, "events", id=session, session=session, item="i0")
            for _ in range(SLATES_PER_SESSION):
                slate = post_with_retries("recommend", session=session, k=4)
                self.slates.append(slate)
                for item in get_item_ids(slate):
                    send_rating(session, "feedback", decision=slate["decision"], item=item)
                if self.stop_requested.is_set():
                    return

    def check_stored_exactly_once(self, harness: ServerHarness) -> None:
        """Checks every server's histories, and then the raw records, since a history merges duplicates."""
        expected: dict[str, list[tuple[str, float]]] = {}
        for session, _, fields in self.acknowledged:
            expected.setdefault(session, []).append((fields["item"], fields["rating"]))
        assert len(expected) >= USER_COUNT
        for server in self.servers:
            api = server.connect()
            for session, rated in expected.items():
                assert [row for row in api.get_history(session) if row[1] is not None] == rated, session
            server.stop()

        stored = harness.read_records("feedback") + harness.read_records("event")
        sent = (fields for _, _, fields in self.acknowledged)
        assert Counter((record["id"], record["item"], record["rating"]) for record in stored) == Counter(
            (fields.get("id") or get_logged_id(fields["decision"]), fields["item"], fields["rating"])
            for fields in sent
        )
        decisions = Counter(record["id"] for record in harness.read_records("decision"))
        assert all(decisions[get_logged_id(slate["decision"])] == 1 for slate in self.slates)
