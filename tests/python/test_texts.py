"""Regular expressions, choices and grammars, whose answer is the text itself."""

import pickle
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import turnstile
from turnstile import Schema
from turnstile.masks import Grammar, Vocabulary

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def engine() -> turnstile.Engine:
    return turnstile.Engine(MODEL)


def fits(schema: object, text: str) -> bool:
    try:
        return bool(turnstile.validate(schema, text) == text)
    except turnstile.RejectedError:
        return False


def test_each_notation_gives_the_text_and_survives_pickling(engine: turnstile.Engine, tmp_path: Path) -> None:
    (path := tmp_path / "cities.lark").write_bytes(b'\xef\xbb\xbfstart: "Rome"\r\n | "Paris"\r\n')
    for schema in [
        re.compile("Rome|Paris"),
        Schema.regex("Rome|Paris"),
        Schema.choice(["Rome", "Paris"]),
        Schema.lark('start: "Rome" | "Paris"'),
        Schema.gbnf('root ::= "Rome" | "Paris"'),
        Schema(path),
    ]:
        assert (
            engine.ask(pickle.loads(pickle.dumps(schema)), "What is the capital of France?", show_schema=False)
            == "Paris"
        )


@pytest.mark.parametrize(
    "flags", [0, re.IGNORECASE, re.DOTALL, re.ASCII, re.VERBOSE, re.A | re.I, re.I | re.S | re.X | re.M]
)
def test_a_compiled_pattern_means_what_it_does_to_python(flags: int) -> None:
    for source in [r"a.\w b", r"(?i)a.\w", r"^a.\w # end$", r"[a-t]+[^x]?s?", r"(?!a$)(?=.{1,3}$).*\n?"]:
        pattern = re.compile(source, flags)
        for text in [
            "axy b",
            "AXY B",
            "a\ny b",
            "axé b",
            "axyb",
            "axy",
            "Axé",
            "a\ny",
            "a\n",
            "ax\n",
            "aſſ",
            "aX",
            "\ufeff",
        ]:
            assert fits(pattern, text) == bool(pattern.fullmatch(text)), (pattern, text)


def test_the_token_limit_raises_unless_closing_is_asked_for(engine: turnstile.Engine) -> None:
    schema, prompt = Schema.regex("[A-Za-z ,]+!"), "Tell a long story."
    with pytest.raises(turnstile.TokenLimitError):
        engine.generate(schema, prompt, max_tokens=4)
    with pytest.warns(turnstile.TurnstileWarning):
        assert engine.generate(schema, prompt, max_tokens=4, on_limit="close").value.endswith("!")


@pytest.mark.filterwarnings("ignore::turnstile.TurnstileWarning")
def test_a_tool_with_a_grammar_has_one_input(engine: turnstile.Engine) -> None:
    tool = turnstile.Tool("calculate", "Works out a sum.", re.compile(r"\d{1,3} \+ \d{1,3}"))
    reply = engine.generate(
        turnstile.TEXT, "Calculate 17 + 25", tools=[tool], require_tool_call=True, parallel_tool_calls=False
    )
    assert re.fullmatch(r"\d+ \+ \d+", reply.tool_calls[0].arguments["input"])


def test_a_vocabulary_of_ones_own_can_have_control_tokens() -> None:
    vocabulary = Vocabulary([b"a", b"", b""], [2], control_tokens={"<|go|>": 1})
    assert Grammar(Schema.lark('start: "a" <|go|>'), vocabulary).matcher().completion(9) == [0, 1]


def test_mistakes_are_named() -> None:
    with pytest.raises(turnstile.SchemaError, match="line 2"):
        Schema.lark("start: a\na: b")
    for mistake in [lambda: Schema.choice("yes"), lambda: Schema("sql.lark"), lambda: Schema(re.compile(b"a"))]:
        with pytest.raises(TypeError):
            mistake()


def test_the_sql_example_can_name_only_what_the_database_has(tmp_path: Path) -> None:
    with sqlite3.connect(database := tmp_path / "shop.db") as connection:
        connection.execute('CREATE TABLE "order lines" (item TEXT, "group" TEXT, quantity INTEGER)')
        connection.execute("INSERT INTO \"order lines\" VALUES ('bolt', 'a', 3), ('nut', 'b', 4)")
    script = Path(__file__).parents[2] / "examples" / "text_to_sql.py"
    arguments = [sys.executable, script, database, "How many order lines are there?", "--model", MODEL]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert run.stdout.startswith("SELECT ") and 'FROM "order lines"' in run.stdout
