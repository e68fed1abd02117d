"""Sorts texts into labels."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from . import _core
from ._errors import BatchError, PromptError

Labels = Iterable[str] | Mapping[str, str | None]


@dataclass(frozen=True, kw_only=True)
class Classification:
    """The likeliest label, and the probability of each. They say how sure the model was, not how often it is right.

    `offsets` are those that balanced it, which later texts can be given too.
    """

    label: str
    probabilities: dict[str, float]
    offsets: dict[str, float] | None = field(default=None, repr=False)


def classify(
    engine: _core.Engine,
    labels: Labels,
    texts: list[str],
    question: str,
    balance: bool | Mapping[str, float],
    offsets: Mapping[str, float] | None,
) -> list[Classification]:
    """Every argument is checked before the first text, so that a mistake costs no work."""
    if isinstance(labels, str):
        raise TypeError(f'labels are a list of names or a dict of descriptions, as in ["yes", "no"], not {labels!r}')
    described = [(name, labels[name] or "" if isinstance(labels, Mapping) else "") for name in labels]
    compiled, names = _core.Labels(described, question), [name for name, _ in described]
    shares = balance if isinstance(balance, Mapping) else dict.fromkeys(names, 1.0) if balance else None
    _check(names, len(texts), shares, offsets)

    results = [_result(engine, compiled, text) for text in texts]
    done = [result for result in results if isinstance(result, str)]
    if shares and len(done) >= len(names):
        offsets = json.loads(_core.fit_offsets(f"[{','.join(done)}]", list(shares.items())))
    outcomes = [_balanced(result, offsets) if isinstance(result, str) else result for result in results]
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, Exception):
            message = f"{len(texts) - len(done)} of {len(texts)} texts failed; text {index}: {outcome}"
            raise BatchError(message, outcomes) from outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Classification)]


def _check(
    names: list[str], texts: int, shares: Mapping[str, float] | None, offsets: Mapping[str, float] | None
) -> None:
    if shares is not None and offsets is not None:
        raise ValueError("give balance or offsets, not both")
    for kind, numbers in (("shares", shares), ("offsets", offsets)):
        if numbers is not None and (set(numbers) != set(names) or not all(map(math.isfinite, numbers.values()))):
            raise ValueError(f"the {kind} must have a number for each of {names}, but they are {dict(numbers)}")
    if shares and min(shares.values()) <= 0:
        raise ValueError(f"each share must be above 0, but they are {dict(shares)}")
    if shares and texts < len(names):
        raise ValueError(f"{texts} texts cannot be balanced over {len(names)} labels")


def _result(engine: _core.Engine, labels: _core.Labels, text: str) -> str | Exception:
    try:
        return engine.classify(labels, text)
    except (PromptError, TypeError, ValueError) as error:
        return error


def _balanced(result: str, offsets: Mapping[str, float] | None) -> Classification:
    if offsets is None:
        return Classification(**json.loads(result))
    return Classification(**json.loads(_core.apply_offsets(json.dumps(dict(offsets)), result)), offsets=dict(offsets))
