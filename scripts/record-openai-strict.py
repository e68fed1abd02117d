#!/usr/bin/env python3
"""Records the schemas that the openai package sends for some Pydantic models, for the tests of `turnstile strict`.

It needs `pip install openai`, and opens no connection. With --check it compares, and writes nothing.
"""

import argparse
import datetime
import enum
import json
import sys
from pathlib import Path
from typing import Any, Literal

import httpx2
import openai
from pydantic import BaseModel, Field

RECORD = Path(__file__).parent.parent / "crates/advice/tests/advice/openai-strict.json"


class Reorder(BaseModel):
    """Whether to buy more."""

    reason: str = Field(max_length=200, description="Why.")
    outcome: Literal["reorder", "hold", "escalate"]
    quantity: int = Field(ge=0, le=5000)


class Contact(BaseModel):
    name: str
    email: str | None
    phone: str | None = None
    country: str = "NL"
    since: datetime.date | None = None


class Priority(enum.StrEnum):
    LOW = "low"
    HIGH = "high"


class Ticket(BaseModel):
    priority: Priority = Field(description="How urgent it is.")
    reporter: Contact = Field(description="Who wrote.")
    copied: list[Contact]
    owner: Contact | None = None


class Refund(BaseModel):
    kind: Literal["refund"]
    amount: float


class Reply(BaseModel):
    kind: Literal["reply"]
    text: str


class Plan(BaseModel):
    steps: list[Refund | Reply] = Field(max_length=5)
    reference: int | str


class Section(BaseModel):
    title: str
    sections: list["Section"]


class Outline(BaseModel):
    top: Section


MODELS: list[type[BaseModel]] = [Reorder, Contact, Ticket, Plan, Outline, Section]


def sent(model: type[BaseModel]) -> Any:
    """The schema in the body of the request that `parse` makes."""
    bodies = []

    def answer(request: httpx2.Request) -> httpx2.Response:
        bodies.append(json.loads(request.content))
        return httpx2.Response(200, json={"choices": []})

    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))
    client.chat.completions.parse(model="none", messages=[], response_format=model)
    return bodies[0]["response_format"]["json_schema"]["schema"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    cases = [{"name": model.__name__, "pydantic": model.model_json_schema(), "sent": sent(model)} for model in MODELS]
    if not parser.parse_args().check:
        RECORD.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n", encoding="utf-8")
    elif json.loads(RECORD.read_text(encoding="utf-8")) != cases:
        sys.exit(f"openai {openai.__version__} sends something other than {RECORD} holds")


if __name__ == "__main__":
    main()
