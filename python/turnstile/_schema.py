"""Schemas from dicts, JSON, files and Python types; and what needs no model: validation and scoring."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar, overload

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from . import _core
from ._context import Context as Context
from ._context import contents
from ._errors import RejectedError, SchemaError, warn
from ._records import Violation
from ._types import SchemaOfType

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Schema(Generic[T_co]):
    """A schema, compiled once for any number of requests.

    It is defined by a dict, JSON text, the Path of a JSON or YAML file, or a type that Pydantic can validate.

    Every field of a type is required, also one that has a default. `context` has the texts and lists that `x-quote-of`
    and `x-one-of` name. A schema that can be checked but not enforced is refused only when masks are asked for.
    `lenient` reads what is not standard but has one obvious meaning, such as OpenAPI's `nullable`, with a warning.
    """

    @overload
    def __init__(self, definition: type[T_co], *, context: Context | None = None, lenient: bool = False) -> None: ...
    @overload
    def __init__(
        self: "Schema[Any]", definition: object, *, context: Context | None = None, lenient: bool = False
    ) -> None: ...
    def __init__(self, definition: Any, *, context: Context | None = None, lenient: bool = False) -> None:
        self._contents = contents(context)
        self._type: Any = None
        self._adapter: TypeAdapter[T_co] | None = None
        contexts = [content.core for content in self._contents.values()]
        if isinstance(definition, os.PathLike):
            self._core = _core.Schema.read(definition, contexts, lenient)
            return
        if isinstance(definition, str):
            if definition.lower().endswith((".json", ".yaml", ".yml")):
                raise TypeError(f"a string is a schema's own text; for a file, give pathlib.Path({definition!r})")
            text = definition
        elif isinstance(definition, Mapping | bool | list):
            text = json.dumps(dict(definition) if isinstance(definition, Mapping) else definition)
        else:
            try:
                self._type, self._adapter = definition, TypeAdapter(definition)
                text = json.dumps(self._adapter.json_schema(schema_generator=SchemaOfType))
            except PydanticUserError as error:
                raise SchemaError(f"{definition!r} has no JSON Schema: {error.message}", "invalid", "") from error
        self._core = _core.Schema(text, contexts, lenient)

    @property
    def json_schema(self) -> Any:
        """The schema that is enforced."""
        return json.loads(self._core.json())

    @property
    def warnings(self) -> list[str]:
        """What has no effect though it looks as if it had, such as a misspelt keyword."""
        return self._core.warnings()

    def _read(self, text: str) -> T_co:
        """The value of a document that fits the schema. A type's own validators may still reject it."""
        try:
            value: T_co = self._adapter.validate_json(text) if self._adapter else json.loads(text)
        except ValidationError as error:
            violations = [Violation(_pointer(fault["loc"]), "pydantic", fault["msg"]) for fault in error.errors()]
            raise _rejection(violations) from error
        return value

    def _check(self, text: str, extract: bool = False) -> T_co:
        document, violations = self._core.check(text, extract)
        if violations:
            raise _rejection([Violation(*violation) for violation in violations])
        return self._read(document)

    def _definition(self) -> Any:
        return self._type if self._adapter else self.json_schema

    def __getstate__(self) -> tuple[Any, Context]:
        return self._definition(), {name: content.value for name, content in self._contents.items()}

    def __setstate__(self, state: tuple[Any, Context]) -> None:
        Schema.__init__(self, state[0], context=state[1])

    def __repr__(self) -> str:
        return f"Schema({self._definition()!r})"


def _pointer(steps: Iterable[object]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def _rejection(violations: list[Violation]) -> RejectedError:
    return RejectedError("the document was rejected: " + " ".join(map(str, violations)), violations)


def compiled(schema: Any, context: Mapping[str, Any] | None = None) -> Schema[Any]:
    """`context` is added to any that the schema has."""
    if not isinstance(schema, Schema):
        return Schema(schema, context=context)
    if not context:
        return schema
    both: dict[str, Any] = {**schema._contents, **context}
    return Schema(schema._definition(), context=both)


@overload
def validate(schema: Schema[T] | type[T], text: str, *, extract: bool = False) -> T: ...
@overload
def validate(schema: object, text: str, *, extract: bool = False) -> Any: ...
def validate(schema: Any, text: str, *, extract: bool = False) -> Any:
    """The door check: the value of `text` if it is one JSON document that fits, and otherwise a RejectedError.

    With `extract`, the document may stand inside prose or a Markdown fence.
    """
    if not isinstance(text, str):
        raise TypeError(f"validate takes a document's JSON text as a str, and not a {type(text).__name__}")
    schema = compiled(schema)
    warn(schema.warnings)
    return schema._check(text.removeprefix("\ufeff"), extract)


def score(
    schema: object,
    answers: Iterable[Mapping[str, Any]],
    *,
    scored: Sequence[str] = (),
    loose_strings: bool = False,
) -> dict[str, Any]:
    """The rates that `turnstile score --json` prints, for answers such as `{"text": "...", "expected": {...}}`.

    `scored` has the JSON pointers of the fields that count. With none, all do.
    """
    schema, lines = compiled(schema), [to_json(answer, by_alias=True).decode() for answer in answers]
    record, warning = _core.score(
        schema._core, lines, [scored] if isinstance(scored, str) else list(scored), loose_strings
    )
    warn(schema.warnings + ([warning] if warning else []))
    rates: dict[str, Any] = json.loads(record)
    return rates
