"""The JSON Schemas of Python types."""

from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import pytest
import turnstile
from pydantic import UUID4, AfterValidator, BeforeValidator, Field, HttpUrl, NaiveDatetime
from turnstile import Schema


class Line(NamedTuple):
    name: str
    quantity: int = 99


@pytest.mark.parametrize(
    ("kind", "valid", "invalid"),
    [
        (NaiveDatetime, '"2024-02-29T14:30:00"', '"2024-02-29T14:30:00Z"'),
        (UUID4, '"6f1c1b9e-7a52-4c3d-9e0f-0123456789ab"', '"6f1c1b9e-7a52-1c3d-9e0f-0123456789ab"'),
        (UUID4, '"6f1c1b9e-7a52-4c3d-9e0f-0123456789ab"', '"zzzzzzzzzzzzzz4zzzz9"'),
        (Decimal, '"-12.50"', '"$12.50"'),
        (Annotated[int | float, Field(ge=0, lt=1)], "0.5", "85"),
        (Annotated[int, Field(le=3), AfterValidator(abs), Field(gt=0, le=5)], "3", "4"),
        (Annotated[int, BeforeValidator(int), Field(multiple_of=2)], "4", "3"),
        (Annotated[str, BeforeValidator(str.strip), Field(pattern="^a")], '"ab"', '"b"'),
        (Line, '["pens", 2]', '["pens"]'),
        (HttpUrl, '"https://example.com/"', '"ftp://example.com/"'),
        (dict[int, bool], '{"-3": true}', '{"three": true}'),
        (dict[Annotated[str, Field(pattern="^a")], bool], '{"ab": true}', '{"b": true}'),
    ],
)
def test_the_schema_of_a_type_says_what_pydantic_would_check_afterwards(kind: Any, valid: str, invalid: str) -> None:
    turnstile.validate(kind, valid)
    with pytest.raises(turnstile.RejectedError):
        turnstile.validate(Schema(kind).json_schema, invalid)
    assert Schema(kind).warnings == []
