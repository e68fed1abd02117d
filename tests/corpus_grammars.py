"""Holds the real binary to published grammars, which are not part of the project, and its texts to Python's `lark`.

It runs only when named: `TURNSTILE_CORPORA=FOLDER pytest -s tests/corpus_grammars.py`. `TURNSTILE_WALKS` is how often
each grammar is walked in each of four settings, 200 by default.
"""

import gzip
import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import lark
import pytest
import turnstile

FILE = Path(os.environ["TURNSTILE_CORPORA"]) / "grammars.jsonl.gz"
CASES = [json.loads(line) for line in gzip.decompress(FILE.read_bytes()).splitlines()]
WALKS = int(os.environ.get("TURNSTILE_WALKS", "200"))
TOKENIZERS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"]


def run(command: str, *arguments: object) -> list[dict[str, Any]]:
    line = [os.environ["TURNSTILE_BINARY"], command, str(FILE), *map(str, arguments)]
    records = [
        json.loads(line) for line in subprocess.run(line, stdout=subprocess.PIPE, check=False).stdout.splitlines()
    ]
    assert len(records) == len(CASES) and [record for record in records if record["refused"]] == []
    return records


def door_of(case: dict[str, Any]) -> turnstile.Schema[str]:
    return turnstile.Schema.lark(case["lark"]) if "lark" in case else turnstile.Schema.gbnf(case["gbnf"])


@cache
def parser(grammar: str, lexer: str) -> lark.Lark:
    return lark.Lark(grammar, lexer=lexer, ambiguity="forest")


def check_with_lark(grammar: str, text: str) -> None:
    """The default lexer takes each terminal at its longest. The slower one tries every split."""
    try:
        parser(grammar, "dynamic").parse(text)
    except lark.UnexpectedInput:
        parser(grammar, "dynamic_complete").parse(text)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_every_grammar_compiles_and_admits_the_valid_texts_alone(tokenizer: str) -> None:
    for record in run("replay", "--tokenizer", tokenizer):
        assert not any(record["invalid"]) and sum(record["valid"]) >= 0.99 * len(record["valid"]), record["name"]


def test_the_door_check_agrees_with_every_label() -> None:
    for case in CASES:
        door = door_of(case)
        for text in case["valid"]:
            turnstile.validate(door, text)
        for text in case["invalid"]:
            with pytest.raises(turnstile.RejectedError):
                turnstile.validate(door, text)


@pytest.mark.parametrize("budget", [24, 256])
@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_every_walk_ends_in_a_text_that_the_door_check_and_lark_accept(tokenizer: str, budget: int) -> None:
    records, faults = run("sample", "--tokenizer", tokenizer, "-n", WALKS, "--max-tokens", budget, "--seed", budget), []
    for case, record in zip(CASES, records, strict=True):
        assert len(record["samples"]) == WALKS
        door = door_of(case)
        for text in record["samples"]:
            try:
                turnstile.validate(door, text)
                if "lark" in case:
                    check_with_lark(case["lark"], text)
            except (turnstile.RejectedError, lark.UnexpectedInput) as error:
                faults.append(f"{case['name']}: {text!r}: {error!s:.200}")
    assert not faults, f"{len(faults)} faults:\n" + "\n".join(faults[:20])
