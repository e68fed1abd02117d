"""The texts and lists of a `context`, compiled once for all the schemas and requests that share them."""

import json
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from . import _core

Context: TypeAlias = Mapping[str, str | Sequence[str]]

# With fewer entries or characters than this, a list or a text is quick to compile again.
_LONG = 1000


class Content:
    """One text or list under its name, with all that has been compiled from it."""

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        # The caller may change a list afterwards.
        self.value = list(value) if isinstance(value, list) else value
        self.core = _core.Schema.context(json.dumps({name: self.value}))

    def __reduce__(self) -> tuple[Any, ...]:
        return _content, (self.name, self.value)


# The long ones that some schema still holds, and the last few to be given, for requests that come one at a time.
_alive: WeakValueDictionary[Hashable, Content] = WeakValueDictionary()
_latest: deque[Content] = deque(maxlen=8)


def contents(context: Mapping[str, Any] | None) -> dict[str, Content]:
    """Each text and list of a context. One that is a `Content` already stays as it is."""
    if not isinstance(context, Mapping | None):
        raise TypeError('context maps names to texts or lists, as in {"mail": "..."}')
    return {name: _content(name, value) for name, value in (context or {}).items()}


def _content(name: str, value: Any) -> Content:
    if isinstance(value, Content):
        return value
    if not isinstance(value, str | list | tuple) or len(value) < _LONG:
        return Content(name, value)
    # A string remembers its hash, and a list has none.
    key = (name, value) if isinstance(value, str) else (name, len(value), repr(value[:: len(value) // 8]))
    content = _alive.get(key)
    # Two lists of the same string objects are compared without reading the strings.
    if content is None or (content.value is not value and content.value != value):
        content = _alive[key] = Content(name, value)
    _latest.append(content)
    return content
