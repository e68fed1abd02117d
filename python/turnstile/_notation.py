"""Regular expressions, choices and grammars, as the native module takes them."""

import re
from dataclasses import dataclass
from typing import Any, Self

_LETTERS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


@dataclass(frozen=True)
class Notation:
    """`kind` is the name of the method of `Schema` that takes `source`."""

    kind: str
    source: Any

    @classmethod
    def of_pattern(cls, pattern: str | re.Pattern[str]) -> Self:
        """A compiled pattern keeps its flags."""
        source = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
        if not isinstance(source, str):
            raise TypeError(f"a regular expression is a str or a pattern compiled from one, and not {pattern!r}")
        flags = pattern.flags if isinstance(pattern, re.Pattern) else 0
        letters = "".join(letter for flag, letter in _LETTERS.items() if flags & flag)
        return cls("regex", f"(?{letters}){source}" if letters else source)

    @classmethod
    def of_grammar(cls, kind: str, text: str) -> Self:
        if not isinstance(text, str):
            raise TypeError(f"a grammar is a str; for a .{kind} file, give its Path to Schema itself")
        return cls(kind, text)
