"""A list that schemas and requests share is compiled once."""

import pickle
from typing import Any

import pytest
import turnstile
from turnstile import Request, Schema

ORDER = {"properties": {"sku": {"x-one-of": "skus"}, "quote": {"x-quote-of": "mail"}}}


def compiled_list(request: Request[Any]) -> object:
    return request._schema._contents["skus"].core


@pytest.mark.parametrize("length", [3, 5000])
def test_requests_with_a_text_of_their_own_share_their_schemas_list(length: int) -> None:
    schema = Schema(ORDER, context={"skus": [f"A-{number}" for number in range(length)], "mail": "None yet."})
    first, second = (Request(schema, "?", context={"mail": mail}) for mail in ("Ten nuts.", "Two bolts."))
    assert compiled_list(first) is compiled_list(second)
    assert turnstile.validate(second._schema, '{"sku": "A-2", "quote": "bolts"}')
    with pytest.raises(turnstile.RejectedError):
        turnstile.validate(first._schema, '{"sku": "A-2", "quote": "bolts"}')


@pytest.mark.parametrize("form", [list, tuple, "\n".join])
def test_requests_that_are_given_one_long_list_share_it(form: Any) -> None:
    skus = form(f"B-{number}" for number in range(5000))
    lists = [compiled_list(Request(ORDER, "?", context={"skus": skus, "mail": f"Mail {row}"})) for row in range(20)]
    assert all(one is lists[0] for one in lists)
    unpickled = pickle.loads(pickle.dumps(Schema(ORDER, context={"skus": skus, "mail": "Hello"})))
    assert compiled_list(Request(unpickled, "?")) is lists[0]


def test_a_list_that_has_changed_is_compiled_again() -> None:
    skus = [f"C-{number}" for number in range(5000)]
    before = Schema(ORDER, context={"skus": skus, "mail": "Hello"})
    skus[1] = "new"
    assert turnstile.validate(Schema(ORDER, context={"skus": skus, "mail": "Hello"}), '{"sku": "new"}')
    with pytest.raises(turnstile.RejectedError):
        turnstile.validate(before, '{"sku": "new"}')
