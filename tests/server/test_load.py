"""32 clients, 500 requests with a schema each, and bad requests and disconnects in between."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from jsonschema import Draft202012Validator
from serving import CHAT, Json, Server, chat, record, stream_records, wait_until

REQUESTS = 500
WORDS = ["size", "name", "state", "tags", "code", "score", "kind", "owner"]


def value(dice: random.Random, depth: int) -> Json:
    low = dice.randint(-50, 500)
    leaves: list[Json] = [
        {"type": "integer", "minimum": low, "maximum": low + dice.randint(0, 99)},
        {"type": "number", "exclusiveMinimum": low, "maximum": low + 1},
        {"type": "string", "maxLength": dice.randint(1, 30)},
        {"type": "string", "pattern": f"^[A-{dice.choice('FMZ')}]{{{dice.randint(1, 4)}}}-{low}[0-9]$"},
        {"enum": dice.sample(WORDS, 3)},
    ]
    kind = dice.randrange(len(leaves) + 2 * (depth > 0))
    if kind < len(leaves):
        return leaves[kind]
    if kind == len(leaves):
        return {"type": "array", "items": value(dice, depth - 1), "minItems": 1, "maxItems": 3}
    return {"anyOf": [{"type": "null"}, record(part=value(dice, depth - 1))]}


def misbehave(server: Server, dice: random.Random, body: Json) -> None:
    match dice.randrange(5):
        case 0:
            text = json.dumps(body)
            assert server.http.post(CHAT, content=text[: dice.randrange(len(text))]).status_code == 400
        case 1:
            assert server.http.post(CHAT, json=chat("?", {"description": "x" * (5 << 20)})).status_code == 413
        case 2:
            assert server.http.post(CHAT, json=chat("?", {"enum": list(range(20_000))})).status_code == 400
        case 3:
            assert server.http.post(CHAT, json=chat("?", {"type": "string", "pattern": "a.{40}$"})).status_code == 400
        case _:
            with server.send(CHAT, body | {"stream": dice.random() < 0.5}):
                time.sleep(dice.uniform(0, 12))


def ask(server: Server, number: int) -> float:
    dice = random.Random(number)
    schema = record(**{name: value(dice, 1) for name in dice.sample(WORDS, dice.randint(1, 2))}, id={"const": number})
    body = chat("Make one up.", schema, max_tokens=48, temperature=1.0, seed=number)
    if number % 4 == 0:
        misbehave(server, dice, body)
    if number % 2:
        text = server.http.post(CHAT, json=body).raise_for_status().json()["choices"][0]["message"]["content"]
    else:
        chunks = stream_records(server.http.post(CHAT, json=body | {"stream": True}).raise_for_status())
        text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    Draft202012Validator(schema).validate(json.loads(text))
    return server.resident_mib()


def test_every_answer_is_valid_and_memory_levels_off(server: Server) -> None:
    with ThreadPoolExecutor(32) as clients:
        resident = list(clients.map(lambda number: ask(server, number), range(REQUESTS)))
    wait_until(lambda: server.metric("running_requests") == server.metric("queue_length") == 0)
    outcomes = {name: server.metric("replies_total", outcome=name) for name in ["stop", "length", "cancelled", "error"]}
    fifths = [round(max(resident[start : start + REQUESTS // 5])) for start in range(0, REQUESTS, REQUESTS // 5)]
    print(f"\n{outcomes}; the peak of each fifth, in MiB: {fifths}")
    assert outcomes["error"] == 0 and outcomes["cancelled"] > 0
    assert fifths[-1] < 1.1 * fifths[2]
