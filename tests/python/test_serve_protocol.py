"""Message framing, Host, Date and request targets, by RFC 9110 and RFC 9112."""

import re
import socket
import time
from email.utils import parsedate_to_datetime

from serving.fixtures import ServerHarness
from serving.processes import Server, wait_until

HOST = "Host: localhost\r\n"
CHUNKED_BODY = "2\r\n{}\r\n0\r\n\r\n"


def send_raw_request(server: Server, request: str) -> str:
    """Returns all that the server sends until it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(request.encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read().decode()


def get_statuses(server: Server, request: str) -> list[int]:
    return [int(status) for status in re.findall(r"HTTP/1\.1 (\d{3}) ", send_raw_request(server, request))]


def test_a_body_of_unknown_length_is_never_parsed_as_a_request(harness: ServerHarness) -> None:
    server = harness.start_server()
    body = f"PUT /v1/hidden/i1 HTTP/1.1\r\n{HOST}\r\n"
    cases = [
        ("1.1", "Transfer-Encoding: gzip", 400),
        ("1.1", "Transfer-Encoding: identity", 400),
        ("1.1", "Transfer-Encoding:", 400),
        ("1.1", "Transfer-Encoding: xchunked", 400),
        ("1.1", "Transfer-Encoding: chunked, gzip", 400),
        ("1.1", "Transfer-Encoding: chunked;q=1", 400),
        ("1.1", "Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip", 400),
        ("1.1", "Transfer-Encoding: gzip, chunked", 501),
        ("1.1", "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked", 501),
        ("1.1", "Transfer-Encoding: gzip\r\nContent-Length: 0", 400),
        ("1.1", "Transfer-Encoding: chunked\r\nContent-Length: 0", 400),
        ("1.1", "Content-Length: 0\r\nTransfer-Encoding: chunked", 400),
        ("1.1", "Content-Length: 0\r\nContent-Length: 5", 400),
        ("1.1", "Transfer-Encoding : chunked", 400),
        ("1.1", "Expect: 100-continue\r\nTransfer-Encoding: gzip, chunked", 501),
        ("1.0", "Connection: keep-alive\r\nTransfer-Encoding: chunked", 400),
    ]
    for version, fields, status in cases:
        for prefix in ("", CHUNKED_BODY):
            request = f"POST /v1/recommend HTTP/{version}\r\n{HOST}{fields}\r\n\r\n{prefix}{body}"
            assert get_statuses(server, request) == [status], fields
    assert server.connect().send("GET", "/v1/hidden").expect_ok() == {"items": []}


def test_valid_framing_keeps_the_connection_open(harness: ServerHarness) -> None:
    requests = [
        f"POST /v1/recommend HTTP/1.1\r\n{HOST}Transfer-Encoding: Chunked\r\n\r\n{CHUNKED_BODY}",
        f"POST /v1/recommend HTTP/1.1\r\n{HOST}Content-Length: 2\r\n\r\n{{}}\r\n",  # An extra empty line.
        "GET /healthz HTTP/1.0\r\n\r\n",
    ]
    assert get_statuses(harness.start_server(), "".join(requests)) == [200, 200, 200]


def test_trailer_fields_do_not_count_as_header_fields(harness: ServerHarness) -> None:
    harness.env["TPGR_API_KEY"] = "key"
    header = f"POST /v1/recommend HTTP/1.1\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n"
    assert get_statuses(
        harness.start_server(), header + "2\r\n{}\r\n0\r\nAuthorization: Bearer key\r\n\r\n"
    ) == [401]


def test_the_host_header_must_be_present_once_and_valid(harness: ServerHarness) -> None:
    server = harness.start_server()
    invalid_hosts = [
        "",
        "local host",
        "localhost:http",
        "localhost:80:80",
        "a@localhost",
        "[::1]x",
        "[x]",
        ":80",
    ]
    for fields in ["", HOST + HOST, *(f"Host: {host}\r\n" for host in invalid_hosts)]:
        response = send_raw_request(server, f"GET /healthz HTTP/1.1\r\n{fields}\r\n")
        assert response.startswith("HTTP/1.1 400") and "Host header" in response, fields
    assert get_statuses(server, f"GET /healthz HTTP/1.0\r\n{HOST}{HOST}\r\n") == [400]
    for host in ("localhost", "LOCALHOST:", "127.0.0.1:8080", "[::1]", "[::1]:80"):
        assert get_statuses(server, f"GET /healthz HTTP/1.1\r\nHost: {host}\r\n\r\n") == [200], host


def test_the_authority_of_an_absolute_target_replaces_the_host_header(harness: ServerHarness) -> None:
    server = harness.start_server()
    cases = [
        ("http://localhost:1/v1/hidden?x", HOST, 200),
        ("HTTPS://[::1]/v1/hidden", "Host: other.example\r\n", 200),
        ("http://localhost", HOST, 200),
        ("http://127.0.0.1/v1/hidden", HOST + "Origin: http://127.0.0.1\r\n", 200),
        ("http://127.0.0.1/v1/hidden", HOST + "Origin: http://localhost\r\n", 403),
        ("http://other.example/v1/hidden", HOST, 403),
        ("http://localhost/v1/hidden", "", 400),
        ("http://localhost@other.example/v1/hidden", HOST, 400),
        ("http:///v1/hidden", HOST, 400),
        ("ftp://localhost/v1/hidden", HOST, 400),
        ("v1/hidden", HOST, 400),
    ]
    for target, fields, status in cases:
        assert get_statuses(server, f"GET {target} HTTP/1.1\r\n{fields}\r\n") == [status], target


def test_every_response_has_the_current_date(harness: ServerHarness) -> None:
    client = harness.start_server("--threads", 1).connect()
    for path in ("/healthz", "/v1/model/file", "/missing"):
        start = time.time()
        date = client.send("HEAD", path).headers["Date"]
        assert re.fullmatch(r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT", date)
        assert start - 2 < parsedate_to_datetime(date).timestamp() <= time.time()
    wait_until(lambda: client.send("GET", "/healthz").headers["Date"] != date)


def test_idle_connections_are_evicted_at_the_connection_limit(harness: ServerHarness) -> None:
    file_limit = 100  # A low RLIMIT_NOFILE lowers the connection limit.
    server = Server(
        ["prlimit", f"--nofile={file_limit}", *harness.build_arguments("--threads", 2)], harness.env
    )
    harness.daemons.append(server)
    clients = []
    for _ in range(file_limit):
        clients.append(client := server.connect())
        if client.send("GET", "/healthz").status != 200:
            break
    # All of these stay open, so only evictions can admit more.
    for _ in range(file_limit):

        def connect_client() -> bool:
            clients.append(server.connect())
            return clients[-1].send("GET", "/healthz").status == 200

        wait_until(connect_client)
    assert clients[0].connection.sock.recv(1) == b""


def test_the_idle_timeout_option_closes_a_connection(harness: ServerHarness) -> None:
    client = harness.start_server("--idle-timeout", 1).connect()
    client.send("GET", "/healthz").expect_ok()
    assert client.connection.sock.recv(1) == b""
