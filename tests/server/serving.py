"""Starts the real binary on a free port of loopback. TURNSTILE_BINARY names it, and defaults to the debug build."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

BINARY = os.environ.get("TURNSTILE_BINARY", str(Path(__file__).parents[2] / "target/debug/turnstile"))
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "/v1/chat/completions"

Json = dict[str, Any]


@dataclass
class Server:
    process: subprocess.Popen[str]
    port: int
    http: httpx.Client

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def metric(self, name: str, **labels: str) -> float:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return float(next(s.value for s in samples if s.name == f"turnstile_{name}" and s.labels == labels))

    def send(self, path: str, body: Json) -> socket.socket:
        """Sends a request and reads nothing, so that the caller can hang up at any time."""
        data = json.dumps(body).encode()
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )
        return connection

    def resident_mib(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024


@contextmanager
def serve(*flags: str, binary: str = BINARY, model: str = MODEL) -> Iterator[Server]:
    with subprocess.Popen(
        [binary, "serve", "--model", model, "--port", "0", *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr
            lines = []
            for line in process.stderr:
                lines.append(line)
                if found := re.search(r"http://127.0.0.1:(\d+)", line):
                    break
            else:
                raise RuntimeError(f"the server did not start: {lines}")
            limits = httpx.Limits(max_connections=None)
            with httpx.Client(base_url=found[0], timeout=300, trust_env=False, limits=limits) as http:
                yield Server(process, int(found[1]), http)
        finally:
            process.kill()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def chat(text: str, schema: object = None, **fields: object) -> Json:
    body: Json = {"model": MODEL, "messages": [{"role": "user", "content": text}]}
    if schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return body | fields


def record(**properties: object) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def stream_records(response: httpx.Response) -> list[Json]:
    """The records of server-sent events, or of JSON lines. Each is decoded by itself, so half a character fails."""
    lines = [line.removeprefix(b"data: ") for line in response.content.split(b"\n")]
    return [json.loads(line.decode()) for line in lines if line.startswith(b"{")]
