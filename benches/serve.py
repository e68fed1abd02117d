"""Throughput of `turnstile serve` with one client and with eight, in interleaved runs on loopback.

Run it with TURNSTILE_BINARY=target/release/turnstile. It needs httpx and prometheus_client. Any other
binaries that are given as arguments, such as an earlier release, take turns with that one.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/server"))
from serving import BINARY, CHAT, Json, Server, chat, record, serve

REQUESTS, ROUNDS = 32, 3
INVOICE = json.loads((Path(__file__).parents[1] / "examples/schemas/invoice.json").read_text())


def own_schema(number: int, fields: int) -> Json:
    text = {"type": "string", "minLength": 150, "maxLength": 200}
    return record(**{f"part_{number}_{index}": text for index in range(fields)})


WORKLOADS: dict[str, Callable[[int], Json]] = {
    "a schema each, two paragraphs": lambda n: chat("Describe a harbour.", own_schema(n, 2)),
    "a schema each, one number": lambda n: chat("Pick one.", record(**{f"n{n}": {"type": "integer", "maximum": n}})),
    "one invoice schema": lambda n: chat(f"Make up invoice {n}.", INVOICE, max_tokens=200),
    "free text": lambda n: chat(f"Write a long story about {n} ships.", max_tokens=64),
}


def tokens_a_second(server: Server, bodies: list[Json], clients: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(lambda body: server.http.post(CHAT, json=body).raise_for_status().json(), bodies))
    return float(sum(reply["usage"]["completion_tokens"] for reply in replies) / (time.perf_counter() - start))


def main() -> None:
    numbers = count(1000)
    with ExitStack() as stack:
        servers = {binary: stack.enter_context(serve(binary=binary)) for binary in [BINARY, *sys.argv[1:]]}
        print(f"{'completion tokens a second':32} 1 client  8 clients  ratio")
        for name, workload in WORKLOADS.items():
            runs = defaultdict(list)
            for clients in (1, 8) * ROUNDS:
                bodies = [workload(next(numbers)) for _ in range(REQUESTS)]
                for binary, server in servers.items():
                    runs[binary, clients].append(tokens_a_second(server, bodies, clients))
            for binary in servers:
                one, eight = statistics.median(runs[binary, 1]), statistics.median(runs[binary, 8])
                print(f"{name:32} {one:8.0f} {eight:10.0f} {eight / one:6.2f}  {binary}", flush=True)


if __name__ == "__main__":
    main()
