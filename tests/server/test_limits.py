"""Guards, limits, disconnects and shutdown."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, Server, chat, serve, wait_until

# It cannot end for a minute or more.
ENDLESS = chat("Write.", {"type": "array", "items": {"type": "integer"}, "minItems": 2000}, max_tokens=7000)


def test_only_loopbacks_own_names_and_no_web_page_are_answered(server: Server) -> None:
    for headers, status in [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        response = server.http.get("/v1/models", headers=headers)
        assert (response.status_code, response.headers.get("access-control-allow-origin")) == (status, None), headers


def test_a_key_is_needed_everywhere_but_for_health_and_a_listed_origin_is_let_in() -> None:
    with serve("--api-key", "secret", "--allow-origin", "http://app.test", "--allow-host", "proxy.test") as server:
        for path in ["/v1/models", "/api/tags", "/metrics", "/nothing"]:
            for key in ["", "Bearer", "Bearer secre", "Bearer secrets", "secret"]:
                assert server.http.get(path, headers={"Authorization": key}).status_code == 401
        assert server.http.get("/health").json() == {"status": "ok"}
        headers = {"Origin": "http://app.test", "Host": "proxy.test:443"}
        asked = server.http.options(CHAT, headers=headers | {"Access-Control-Request-Method": "POST"})
        answered = server.http.get("/v1/models", headers=headers | {"Authorization": "Bearer secret"})
        for response in [asked, answered]:
            assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "http://app.test")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b" " * (9 << 20), 413, "4194304 bytes"),
        (b"", 400, "empty"),
        (b"[]", 400, "object"),
        (b'{"a": "\xff"}', 400, "UTF-8"),
        (b'{"n": 1, "n": 2}', 400, "repeated"),
        (b'{"a": ' + b"[" * 100_000, 400, "nest"),
        (b'{"messages": [{"role": "user", "content": "' + b"a " * 9000 + b'"}]}', 400, "context_length_exceeded"),
        (b'{"messages": [{"role": "user", "content": "' + b"a " * 900_000 + b'"}]}', 400, "context_length_exceeded"),
    ],
    ids=range(8),
)
def test_a_body_that_cannot_be_taken_is_refused_with_its_cause(
    server: Server, body: bytes, status: int, words: str
) -> None:
    response = server.http.post(CHAT, content=body)
    assert response.status_code == status and words in response.text, response.text


@pytest.mark.parametrize("streamed", [False, True])
def test_a_full_queue_gives_429_and_a_client_that_hangs_up_frees_its_place(streamed: bool) -> None:
    with serve("--batch-size", "1", "--max-queue", "1") as server:
        clients = [server.send(CHAT, ENDLESS | {"stream": streamed}) for _ in range(2)]
        wait_until(lambda: server.metric("running_requests") == server.metric("queue_length") == 1)
        refused = server.http.post(CHAT, json=chat("Hi"))
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        for client in clients:
            client.close()
        wait_until(lambda: server.metric("replies_total", outcome="cancelled") == 2)
        assert server.http.post(CHAT, json=chat("Is it day?", {"type": "boolean"})).status_code == 200
        assert server.metric("mask_seconds_total") > 0 and server.metric("completion_tokens_total") > 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_shutdown_lets_accepted_requests_finish(stop: signal.Signals) -> None:
    body = chat("Write.", {"type": "array", "items": {"type": "integer"}, "minItems": 30}, max_tokens=120)
    with serve("--batch-size", "1") as server, ThreadPoolExecutor() as pool:
        with socket.create_connection(("127.0.0.1", server.port)) as stalled:
            stalled.sendall(b"POST /v1/chat")
            replies = [pool.submit(server.http.post, CHAT, json=body) for _ in range(2)]
            wait_until(lambda: server.metric("queue_length") == 1)
            server.process.send_signal(stop)
            assert [reply.result().status_code for reply in replies] == [200, 200]
            assert server.process.wait(60) == 0


def test_connections_are_limited_and_one_that_sends_no_headers_is_closed() -> None:
    with serve("--max-connections", "3") as server:
        idle = [socket.create_connection(("127.0.0.1", server.port), timeout=60) for _ in range(3)]
        idle[0].sendall(b"GET /health HTTP/1.1\r\n")
        refused = server.http.get("/health")
        assert refused.status_code == 503 and refused.json()["error"]["code"] == "too_many_connections"
        for connection in idle:
            with connection:
                assert connection.recv(100) == b""
        wait_until(lambda: server.http.get("/health").is_success)


@pytest.mark.parametrize("route", [CHAT, "/api/chat"])
def test_a_stream_is_not_silent_while_a_call_is_written(server: Server, route: str) -> None:
    parameters = {"properties": {"numbers": {"type": "array", "items": {"type": "integer"}, "minItems": 2000}}}
    tools = [{"type": "function", "function": {"name": "save", "parameters": parameters | {"required": ["numbers"]}}}]
    body = chat("Save.", tools=tools, tool_choice="required", stream=True, max_tokens=7000, stop_loops=False)
    with server.http.stream("POST", route, json=body, timeout=20) as response:
        lines = filter(None, response.iter_lines())
        assert response.is_success and not any("save" in next(lines) for _ in range(3))
