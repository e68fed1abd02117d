"""Writes the types of a request's options for Python, from their one declaration in the library.

It needs the native module, built as `.ci/run` builds it. With --check it only says whether the file is up to date.
"""

import json
import sys
import textwrap
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent / "python" / "turnstile"
HEAD = '''"""The types of a request's options. `scripts/python-options.py` writes this file from Rust's."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class Style(TypedDict, total=False):
    """How a document is written."""

{style}


class DeclaredOptions(Style, total=False):
    """The options that the command and the server have too."""

{others}
'''


def options() -> list[dict[str, Any]]:
    """The module is loaded alone, because the package imports the file that this script writes."""
    spec = spec_from_file_location("_core", PACKAGE / "_core.abi3.so")
    assert spec and spec.loader
    core = module_from_spec(spec)
    spec.loader.exec_module(core)
    described: list[dict[str, Any]] = json.loads(core.describe_options())
    return described


def field(option: dict[str, Any]) -> str:
    default = option["default"]
    comment = option["help"] + ("" if default in (None, []) else f" The default is {default!r}.")
    lines = textwrap.wrap(comment, 120, initial_indent="    # ", subsequent_indent="    # ")
    is_optional = default is None and not option["type"].startswith("Literal")
    return "\n".join([*lines, f"    {option['name']}: {option['type']}{' | None' if is_optional else ''}"])


def main() -> None:
    path, described = PACKAGE / "_options.py", options()
    text = HEAD.format(
        style="\n".join(field(option) for option in described if option["is_style"]),
        others="\n".join(field(option) for option in described if not option["is_style"]),
    )
    if "--check" not in sys.argv:
        path.write_text(text)
    elif path.read_text() != text:
        sys.exit(f"{path.name} is out of date; run scripts/python-options.py")


if __name__ == "__main__":
    main()
