import re
import socket

import pytest
from serving.client import Client
from serving.fixtures import ServerHarness
from serving.processes import Server, wait_until

KEY = "a-key-for-the-guard-tests"
MAX_BODY_BYTES = 2 << 20


def get_api_routes(api: Client) -> list[tuple[str, str]]:
    """Reads the routes from the schema, so that new routes are covered automatically."""
    paths = api.send("GET", "/openapi.json").expect_ok()["paths"]
    routes = [
        (method.upper(), re.sub("{.*}", "i1", path))
        for path, operations in paths.items()
        for method in operations.keys() - {"parameters"}
        if path.startswith("/v1/")
    ]
    assert len(routes) >= 11
    return routes


def test_only_loopback_is_served_without_a_key(harness: ServerHarness) -> None:
    assert "API key" in harness.get_startup_error("--host", "0.0.0.0")
    (harness.directory / "key").write_text("\n")
    assert "API key" in harness.get_startup_error("--api-key-file", harness.directory / "key")


@pytest.mark.parametrize("source", ["file", "environment"])
def test_every_route_with_data_needs_the_key(harness: ServerHarness, source: str) -> None:
    if source == "file":
        (harness.directory / "key").write_text(KEY + "\n")
        server = harness.start_server("--api-key-file", harness.directory / "key")
    else:
        harness.env["TPGR_API_KEY"] = KEY
        server = harness.start_server()
    api = server.connect()
    for method, path in [*get_api_routes(api), ("GET", "/metrics")]:
        api.send(method, path).expect_error(401, "key")
        for authorization in (
            KEY,
            "Bearer ",
            f"Bearer {KEY[:-1]}",
            f"Bearer {KEY}{KEY}",
            f"Bearer {KEY.upper()}",
        ):
            api.send(method, path, headers={"Authorization": authorization}).expect_error(401, "key")
    assert api.send("POST", "/v1/recommend", {}, {"Authorization": f"Bearer {KEY}"}).expect_ok()["items"]
    assert [api.send("GET", path).status for path in ("/healthz", "/")] == [200, 200]
    assert KEY not in "".join(server.output)


def test_other_origins_and_host_names_are_rejected(harness: ServerHarness) -> None:
    server = harness.start_server()
    api = server.connect()
    cross_origin_cases = [
        ({"Origin": "http://other.example"}, "origin"),
        ({"Origin": "http://127.0.0.1:1"}, "origin"),
        ({"Origin": "null"}, "origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "origin"),
        ({"Host": "other.example", "Origin": "http://other.example"}, "Host"),
        ({"Host": "127.0.0.1.other.example"}, "Host"),
    ]
    for method, path in [*get_api_routes(api), ("OPTIONS", "/v1/recommend")]:
        for headers, cause in cross_origin_cases:
            response = api.send(method, path, headers=headers)
            response.expect_error(403, cause)
            assert "Access-Control-Allow-Origin" not in response.headers
    for headers in ({"Origin": server.url}, {"Host": f"localhost:{server.port}"}):
        assert api.send("GET", "/v1/hidden", headers=headers).expect_ok() == {"items": []}
    policy = api.send("GET", "/").headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_sizes_up_to_the_limits_are_accepted_and_larger_ones_rejected(harness: ServerHarness) -> None:
    server = harness.start_server()
    api = server.connect()
    assert len(api.recommend_ids(k=1000)) == 90
    api.post("recommend", k=1001).expect_error(400, "1000")
    api.post("recommend", exclude=["i1"] * 50_001).expect_error(400, "exclude")
    api.send("POST", "/v1/recommend", b"[" * 100_000 + b"]" * 100_000).expect_error(400, "nested")
    slate = api.recommend(session="é" * 1024)
    api.rate(slate, 0, 5).expect_ok()
    assert len(api.get_history("é" * 1024)) == 10
    api.send("POST", "/v1/recommend", b"{}".ljust(MAX_BODY_BYTES)).expect_ok()
    api.send("POST", "/v1/recommend", b"{}".ljust(MAX_BODY_BYTES + 1)).expect_error(413, "too large")
    # The server rejects it from the header, without waiting for the body.
    api.send("POST", "/v1/recommend", headers={"Content-Length": str(1 << 40)}).expect_error(413, "too large")
    api.send("GET", "/healthz", headers={"Padding": "x" * 40_000}).expect_error(431, "too large")
    api.connection.request("POST", "/v1/recommend", (b" " * 65_536 for _ in range(33)))
    api.receive().expect_error(413, "too large")
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(b"not HTTP at all\r\n\r\n")
        assert connection.makefile("rb").readline().startswith(b"HTTP/1.1 400")


def test_connections_past_the_limit_are_rejected_and_the_others_served(harness: ServerHarness) -> None:
    file_limit = 100  # A low RLIMIT_NOFILE lowers the connection limit.
    server = Server(
        ["prlimit", f"--nofile={file_limit}", *harness.build_arguments("--threads", 1)], harness.env
    )
    harness.daemons.append(server)
    clients = [server.connect()]
    while (response := clients[-1].send("GET", "/healthz")).status == 200:
        assert len(clients) < file_limit
        for client in clients:  # An idle connection would be evicted.
            client.send("GET", "/healthz").expect_ok()
        clients.append(server.connect())
    response.expect_error(503, "connections")
    assert clients[0].recommend_ids(session="s")
    for client in clients:
        client.close()
    wait_until(lambda: server.connect().send("GET", "/healthz").status == 200)


def test_metrics_count_requests_without_naming_sessions(api: Client) -> None:
    for _ in range(3):
        api.recommend(session="private")
    api.get_history("private")
    api.post("recommend", k=0).expect_error(400)
    text = api.send("GET", "/metrics").text
    counts = re.findall(r'_total{method="POST",route="/v1/recommend",status="(\d+)"} (\d+)', text)
    assert sorted(counts) == [("200", "3"), ("400", "1")]
    assert "private" not in text
