"""How long others wait while `turnstile serve` reads a long prompt, and what they cost it.

Run it with TURNSTILE_BINARY=target/release/turnstile. It needs httpx and prometheus_client. Every prompt starts with
another number, so that only the chat template's opening is ever cached.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/server"))
from serving import CHAT, Json, Server, chat, serve

ROUNDS = 9
SENTENCE = "The harbour master wrote down each ship that came in, with its cargo and the state of the tide. "
numbers = count(100)


def short_request() -> Json:
    return chat(f"{next(numbers)}. Is water wet?", max_tokens=1)


def long_request() -> Json:
    return chat(f"{next(numbers)}. {SENTENCE * 94}Is water wet?", max_tokens=1)


def seconds(server: Server, body: Json) -> float:
    start = time.perf_counter()
    server.http.post(CHAT, json=body).raise_for_status()
    return time.perf_counter() - start


def together(server: Server, delay: float) -> tuple[float, float]:
    """The times of a short request and of the long one that started `delay` seconds before it."""
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(seconds, server, long_request())
        time.sleep(delay)
        return seconds(server, short_request()), long.result()


def gaps_in_a_stream(server: Server) -> list[float]:
    """The times between the pieces of a stream, while a long prompt is read."""
    endless = {"type": "string", "minLength": 5000}
    body = chat(f"{next(numbers)}. Tell a long story.", endless, stream=True, max_tokens=4000, temperature=1, seed=1)
    with ThreadPoolExecutor(1) as pool, server.http.stream("POST", CHAT, json=body) as stream:
        pieces = filter(None, stream.iter_lines())
        for _ in range(3):
            next(pieces)
        long, times = pool.submit(seconds, server, long_request()), [time.perf_counter()]
        while not long.done():
            next(pieces)
            times.append(time.perf_counter())
    return [after - before for before, after in pairwise(times)]


def main() -> None:
    with serve() as server:
        tokens = server.http.post(CHAT, json=long_request()).json()["usage"]["prompt_tokens"]
        rounds = []
        for index in range(ROUNDS):
            short, long = seconds(server, short_request()), seconds(server, long_request())
            # The short request comes at another point of the long one in each round.
            rounds.append((short, long, *together(server, long * (index + 0.5) / (ROUNDS + 1))))
        gaps = gaps_in_a_stream(server)

    short_alone, long_alone, short_together, long_together = zip(*rounds, strict=True)
    print(f"{'seconds':24} alone  together  ratio  worst ratio")
    for name, alone, beside in [
        ("a one-token request", short_alone, short_together),
        (f"a prompt of {tokens} tokens", long_alone, long_together),
    ]:
        usual, median = statistics.median(alone), statistics.median(beside)
        print(f"{name:24} {usual:5.3f} {median:9.3f} {median / usual:6.2f} {max(beside) / usual:12.2f}")
    print(f"a stream beside that prompt pauses for {statistics.median(gaps):.3f} s, and at most {max(gaps):.3f} s")


if __name__ == "__main__":
    main()
