"""Races the mask step of Turnstile's Python package against that of llguidance's. docs/benchmarks.md has the method."""

import argparse
import gzip
import json
import random
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import llguidance
import llguidance.numpy
import turnstile
from tokenizers import Tokenizer
from turnstile.masks import Grammar, Vocabulary, allocate_bitmask

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", help="a .jsonl.gz file of cases")
parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub id")
parser.add_argument("--sample", type=int, default=500, help="how many cases are drawn, with a fixed seed")
parser.add_argument("--xgrammar", action="store_true", help="race XGrammar too, which needs transformers")
arguments = parser.parse_args()
warnings.simplefilter("ignore", turnstile.TurnstileWarning)

tokenizer, vocabulary = Tokenizer.from_pretrained(arguments.tokenizer), Vocabulary.load(arguments.tokenizer)
peer_tokenizer = llguidance.LLTokenizer(tokenizer.to_str(), n_vocab=vocabulary.size, eos_token=vocabulary.end_ids[0])
bitmask = allocate_bitmask(1, vocabulary.size)

# A matcher's way to fill the bitmask, and to take a token.
Matcher = tuple[Callable[[], object], Callable[[int], object]]


def ours(schema: Any) -> Callable[[], Matcher]:
    grammar = Grammar(schema, vocabulary, whitespace="flexible", undeclared_keys="allow")

    def start() -> Matcher:
        matcher = grammar.matcher()
        return lambda: matcher.fill_bitmask(bitmask), matcher.advance

    return start


def theirs(schema: Any) -> Callable[[], Matcher]:
    matcher = llguidance.LLMatcher(
        peer_tokenizer, llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema)), log_level=0
    )
    if matcher.is_error():
        raise ValueError(matcher.get_error())

    def start() -> Matcher:
        matcher.reset()
        return lambda: llguidance.numpy.fill_next_token_bitmask(matcher, bitmask), matcher.consume_token

    return start


def xgrammar_engine() -> Callable[[Any], Callable[[], Matcher]]:
    import torch
    import xgrammar
    from transformers import AutoTokenizer

    wrapped = AutoTokenizer.from_pretrained(arguments.tokenizer)
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(wrapped, vocab_size=vocabulary.size))
    tensor = torch.from_numpy(bitmask)

    def engine(schema: Any) -> Callable[[], Matcher]:
        grammar = compiler.compile_json_schema(json.dumps(schema), strict_mode=False)

        def start() -> Matcher:
            matcher = xgrammar.GrammarMatcher(grammar)
            return lambda: matcher.fill_next_token_bitmask(tensor), matcher.accept_token

        return start

    return engine


def replay(engine: Callable[[Any], Callable[[], Matcher]], schema: Any, documents: list[list[int]]) -> list[int] | None:
    """The nanoseconds of each step, or None if the engine refuses the schema or stops a valid document."""
    try:
        start, steps = engine(schema), []
    except (turnstile.SchemaError, ValueError, RuntimeError):
        return None
    for tokens in documents:
        fill, advance = start()
        for token in tokens:
            before = time.perf_counter_ns()
            fill()
            filled = time.perf_counter_ns()
            if not bitmask[0, token // 32] >> token % 32 & 1:
                return None
            checked = time.perf_counter_ns()
            advance(token)
            steps.append(time.perf_counter_ns() - checked + filled - before)
    return steps


with gzip.open(arguments.cases, "rt") as file:
    cases = [case for case in map(json.loads, file) if case["valid"]]
engines = {"turnstile": ours, "llguidance": theirs} | ({"xgrammar": xgrammar_engine()} if arguments.xgrammar else {})
times: dict[str, list[int]] = {name: [] for name in engines}
passed = 0
for case in random.Random(0).sample(cases, min(arguments.sample, len(cases))):
    documents = [tokenizer.encode(text, add_special_tokens=False).ids for text in case["valid"]]
    results = {name: replay(engine, case["schema"], documents) for name, engine in engines.items()}
    if all(results.values()):
        passed += 1
        for name, steps in results.items():
            times[name] += steps or []

print(f"{passed} cases that all pass, {len(times['turnstile'])} steps, {vocabulary.size} tokens")
for name, steps in times.items():
    p50, p99 = (statistics.quantiles(steps, n=100)[at] / 1000 for at in (49, 98))
    mean, ratio = statistics.fmean(steps) / 1000, sum(steps) / sum(times["turnstile"])
    print(f"{name:12} mean {mean:7.1f} µs   p50 {p50:7.1f}   p99 {p99:7.1f}   {ratio:5.1f} times Turnstile's mean")
