"""Documents in and a table out: the guide's commands, the review page in Chromium, and DataFrames."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas
import pytest
from playwright.sync_api import Page, sync_playwright
from pydantic import BaseModel
from turnstile import Engine, SchemaError, Span, TurnstileWarning

ROOT = Path(__file__).parents[2]
MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- 🔩 /*script*/ &amp; <b>bold</b>"
RIGHT = [
    ["Maria Keller", 12, "hex bolts", "Hamburg", "2027-03-15"],
    ["Tom Okafor", 200, "cable ties", "Leeds", "2027-04-02"],
    ["Priya Nair", 6, "safety helmets", "Bristol", "2027-02-20"],
    ["Lucas Moreau", 2, "pressure valves", "Lyon", "2027-01-18"],
    ["Anna Lindqvist", 40, "steel brackets", "Uppsala", "2027-05-10"],
    ["Diego Ramos", 75, "work gloves", "Valencia", "2027-03-01"],
    ["Grace Whitfield", 8, "door hinges", "Dublin", "2027-06-30"],
    ["Kenji Sato", 25, "drill bits", "Osaka", "2027-02-08"],
]
FIELDS = ["sender_name", "quantity", "product", "delivery.city", "delivery.date"]


def turnstile(*arguments: Any, folder: Path) -> None:
    subprocess.run([os.environ["TURNSTILE_BINARY"], *arguments], cwd=folder, check=True)


@pytest.fixture
def page() -> Iterator[Page]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine()


def test_the_guide_takes_a_folder_of_mails_to_a_table_and_a_page(tmp_path: Path, page: Page) -> None:
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for block in re.findall("```sh\n(.*?)```", (ROOT / "docs/documents.md").read_text(), re.DOTALL)[:2]:
        turnstile(*shlex.split(block.replace("\\\n", ""))[1:], folder=tmp_path)
    table = pandas.read_csv(tmp_path / "orders.csv")
    assert list(table.columns) == ["name", "text", *FIELDS, "_status", "_doubts", "_error"]
    assert table["quantity"].dtype == "int64"
    assert sum(found == right for found, right in zip(table[FIELDS].values.tolist(), RIGHT, strict=True)) >= 6

    for record in map(json.loads, (tmp_path / "orders.csv.jsonl").read_text().splitlines()):
        text, span = (ROOT / "examples/mails" / record["id"]).read_text(), record["spans"]["/product"]
        assert text[span["start"] : span["end"]] == record["value"]["product"]
    page.goto((tmp_path / "orders.csv.html").as_uri())
    assert page.locator("article").count() == 8 and page.locator("mark", has_text="Hamburg").count() == 1


def test_the_page_keeps_markup_as_text_and_shows_the_doubtful_of_10000_rows_first(tmp_path: Path, page: Page) -> None:
    def record(row: int) -> dict[str, Any]:
        text = f"{MARKUP} in row {row}."
        span = {"context": MARKUP, "start": text.index("<b>"), "end": len(MARKUP)}
        doubts = {"overruled": [{"path": "/part", "wanted": MARKUP}], "warnings": [MARKUP]} if row == 9000 else {}
        value = {"part": "<b>bold</b>", MARKUP: 12345678901234567890}
        stamp = {"version": 2, "settings": "", "input": "0" * 16}
        own = {"id": MARKUP, "row": row, "value": value, "spans": {"/part": span}, "input": {MARKUP: text}}
        return own | doubts | {"batch": stamp}

    (tmp_path / "r.jsonl").write_text("".join(json.dumps(record(row)) + "\n" for row in range(1, 10_001)))
    turnstile("review", "r.jsonl", folder=tmp_path)
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "r.jsonl.html").as_uri())
    assert requests == [address] and page.title() == "Review of r.jsonl" and page.locator("img, b").count() == 0

    first = page.locator("article").first
    assert first.locator("h2").text_content() == f"Row 9000: {MARKUP}doubtful"
    assert first.locator(".text").text_content() == f"{MARKUP} in row 9000."
    assert first.locator("td").all_text_contents() == ["<b>bold</b> (overruled)", "12345678901234567890"]
    first.locator("tr").first.click()
    assert first.locator("mark.chosen").text_content() == "<b>bold</b>"
    assert page.locator("article").count() == 50
    page.click("#next")
    assert page.text_content("#position") == "51 to 100 of 10000"
    page.fill("#search", "in row 7777.")
    assert page.locator("article h2").all_text_contents() == [f"Row 7777: {MARKUP}ok"]
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_frame_keeps_its_columns_and_index_and_goes_to_parquet(engine: Engine, tmp_path: Path) -> None:
    mails = [(ROOT / f"examples/mails/0{number}.txt").read_text() for number in (1, 2)]
    rows = pandas.DataFrame({"text": [*mails, None], "day": pandas.to_datetime(["2027-01-02"] * 3)}, index=[7, 7, 3])
    example = json.loads((ROOT / "examples/mail-examples.jsonl").read_text())
    with pytest.warns(TurnstileWarning, match="1 failed"):
        table = engine.table(ROOT / "examples/schemas/mail.json", rows, examples=[(example["text"], example["answer"])])
    assert table[["text", "day"]].equals(rows) and table[FIELDS].values.tolist()[:2] == RIGHT[:2]
    assert table["quantity"].dtype == "Int64" and "its text is empty" in table["_error"].iloc[2]
    span = Span(**json.loads(table["_record"].iloc[0])["spans"]["/quantity"])
    assert mails[0][span.start : span.end] == "12"
    table.to_parquet(tmp_path / "orders.parquet")
    assert pandas.read_parquet(tmp_path / "orders.parquet")["quantity"].sum() == 212


def test_a_frame_takes_a_type_a_template_and_rules_and_is_checked_first(engine: Engine) -> None:
    class Animals(BaseModel):
        animals: list[str]

    rows, template = pandas.DataFrame({"A b": ["I saw a cat and a dog."], 5: [1]}), 'List the animals: {{ row["A b"] }}'
    table = engine.table(Animals, rows, template=template, explode="animals")
    assert list(table["animals"]) == ["cat", "dog"] and list(table.index) == [0, 0]
    with pytest.warns(TurnstileWarning):
        rejected = engine.table(Animals, rows, template=template, rules=[lambda found: f"Not {found.animals[0]}."])
    assert "Not cat." in rejected["_error"][0]
    with pytest.raises(ValueError, match='column "text"'):
        engine.table(Animals, rows, template="{{ text }}")
    with pytest.raises(SchemaError, match="mail"):
        engine.table({"type": "string", "x-quote-of": "mail"}, rows)


def test_a_generation_has_the_spans_of_its_quotes(engine: Engine) -> None:
    text = "Привет! The parcel goes to Zürich."
    schema = {"type": "string", "x-quote-of": "mail", "x-whole-words": True}
    generation = engine.generate(schema, f"{text}\nWhich city?", context={"mail": text})
    assert generation.spans and text[generation.spans[""].start : generation.spans[""].end] == generation.value
