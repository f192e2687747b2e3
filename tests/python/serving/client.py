import http.client
import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]
# Raised when the server exits during a request.
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


def quote_segment(name: str) -> str:
    return quote(name, safe="")


def get_item_ids(slate: Json) -> list[str]:
    return [entry["item"] for entry in slate["items"]]


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def expect_ok(self) -> Json:
        assert self.status == 200, self.text
        return json.loads(self.text)

    def expect_error(self, status: int, cause: str = "") -> None:
        assert self.status == status, self.text
        error = json.loads(self.text)["error"]
        assert error and cause.lower() in error.lower(), error


class Client:
    """One keep-alive HTTP connection to a loopback port."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)

    def close(self) -> None:
        self.connection.close()

    def send(
        self, method: str, path: str, body: Json | bytes | None = None, headers: dict[str, str] | None = None
    ) -> Response:
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        default_headers = {} if body is None else {"Content-Type": "application/json"}
        self.connection.request(method, path, content, default_headers | (headers or {}))
        return self.receive()

    def receive(self) -> Response:
        response = self.connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())

    def post(self, route: str, **fields: Any) -> Response:
        return self.send("POST", f"/v1/{route}", fields)

    def recommend(self, **fields: Any) -> Json:
        return self.post("recommend", **fields).expect_ok()

    def recommend_ids(self, **fields: Any) -> list[str]:
        return get_item_ids(self.recommend(**fields))

    def rate(self, slate: Json, position: int, rating: float | None) -> Response:
        return self.post(
            "feedback", decision=slate["decision"], item=get_item_ids(slate)[position], rating=rating
        )

    def get_history(self, session: str) -> list[tuple[str, float | None]]:
        response = self.send("GET", f"/v1/sessions/{quote_segment(session)}").expect_ok()
        return [(row["item"], row["rating"]) for row in response["history"]]
