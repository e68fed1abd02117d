"""A local inference engine whose output always fits a JSON Schema.

You get a valid document or an exception. A schema guarantees the shape of an answer, not its truth.

`turnstile.masks` has the token masks alone, `turnstile.transformers` a logits processor, and `turnstile.ray` runs a
file on many machines.
"""

from ._core import DEFAULT_MODEL
from ._core import VERSION as __version__
from ._engine import Engine, Stream
from ._errors import (
    BatchError,
    ModelError,
    PromptError,
    RejectedError,
    SchemaError,
    TokenLimitError,
    TurnstileError,
    TurnstileWarning,
)
from ._records import Attempt, Generation, Violation
from ._request import Options, Request, Style
from ._schema import Schema, score, validate

__all__ = [
    "DEFAULT_MODEL",
    "Attempt",
    "BatchError",
    "Engine",
    "Generation",
    "ModelError",
    "Options",
    "PromptError",
    "RejectedError",
    "Request",
    "Schema",
    "SchemaError",
    "Stream",
    "Style",
    "TokenLimitError",
    "TurnstileError",
    "TurnstileWarning",
    "Violation",
    "__version__",
    "score",
    "validate",
]
