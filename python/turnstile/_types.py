"""The JSON Schema of a Python type: Pydantic's own, closer to what Pydantic then accepts."""

import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from ._errors import SchemaError

# Days up to the 29th, then the 30th, then the 31st. Pydantic checks leap years afterwards.
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|[12][0-9])|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)"
_NAIVE = f"^[1-9][0-9]{{3}}-{_DAY}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$"
_DECIMAL = "^-?[0-9]+(\\.[0-9]+)?(E[+-][0-9]{1,3})?$"
# On a union or after a validator Pydantic writes a bound under its own name. The function picks the tighter of two.
_BOUNDS = [
    ("ge", "minimum", max),
    ("gt", "exclusiveMinimum", max),
    ("le", "maximum", min),
    ("lt", "exclusiveMaximum", min),
    ("multiple_of", "multipleOf", max),
]


class SchemaOfType(GenerateJsonSchema):
    """Every field is required, since one that the model could skip would take its default without a word."""

    @property
    def mode(self) -> JsonSchemaMode:
        """The document is read into the type, whatever the type's config says about its schema."""
        return "validation"

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        """What annotations add comes after the methods below, so it is corrected here."""
        generated = super().generate_inner(schema)
        for word, keyword, tighter in _BOUNDS:
            if isinstance(generated.get(word), int | float):
                bound = generated.pop(word)
                generated[keyword] = tighter(bound, generated[keyword]) if keyword in generated else bound
        if uuid := re.fullmatch("uuid([1-8])", str(generated.get("format"))):
            generated |= {"format": "uuid", "pattern": f"^.{{14}}{uuid[1]}.{{4}}[89abAB]"}
        return generated

    def field_is_present(self, field: Any) -> bool:
        alias = field.get("validation_alias")
        if isinstance(alias, list) and not any(len(path) == 1 for path in _paths(alias)):
            raise SchemaError(f"the alias path {alias} has no JSON Schema; use a nested class", "unsupported", "")
        return field.get("init", True) and super().field_is_present(field)

    def field_is_required(self, field: Any, total: bool) -> bool:
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

    def dataclass_args_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().dataclass_args_schema(schema)
        return generated | {"required": list(generated["properties"])}

    def named_tuple_schema(self, schema: Any) -> dict[str, Any]:
        return _with_every_item(super().named_tuple_schema(schema))

    def p_arguments_schema(self, arguments: Any, var_args_schema: Any) -> dict[str, Any]:
        """Older versions of Pydantic come here for a named tuple."""
        return _with_every_item(super().p_arguments_schema(arguments, var_args_schema))

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        """The format date-time has a time zone."""
        is_naive = schema.get("tz_constraint") == "naive"
        return {"type": "string", "pattern": _NAIVE} if is_naive else super().datetime_schema(schema)

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        number, text = super().decimal_schema(schema)["anyOf"]
        return {"anyOf": [number, text if schema.get("allow_inf_nan") else text | {"pattern": _DECIMAL}]}

    def chain_schema(self, schema: Any) -> dict[str, Any]:
        """A pattern that follows a validator is a later step of a chain."""
        generated = super().chain_schema(schema)
        for step in schema["steps"][1:]:
            if (pattern := step.get("schema", {}).get("pattern")) and isinstance(pattern, str):
                generated.setdefault("pattern", pattern)
        return generated

    def url_schema(self, schema: Any) -> dict[str, Any]:
        schemes = "|".join(map(re.escape, schema.get("allowed_schemes") or ()))
        return super().url_schema(schema) | ({"pattern": f"^({schemes}):"} if schemes else {})

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().dict_schema(schema)
        if "patternProperties" in generated:
            generated["additionalProperties"] = False
        if schema.get("keys_schema", {}).get("type") == "int":
            generated["propertyNames"] = {"pattern": "^(0|-?[1-9][0-9]*)$"}
        return generated


def _with_every_item(array: dict[str, Any]) -> dict[str, Any]:
    return array | {"minItems": len(array.get("prefixItems", ()))}


def _paths(alias: list[Any]) -> list[Any]:
    """An alias is a path, or a list of paths to choose from."""
    return alias if isinstance(alias[0], list) else [alias]
