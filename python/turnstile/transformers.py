"""A logits processor for `transformers.generate`. It needs the extra `transformers`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, Unpack
from weakref import WeakKeyDictionary

import torch
from transformers import LogitsProcessor, LogitsProcessorList

from . import _core
from ._errors import TurnstileError, warn
from ._options import Style
from ._schema import compiled
from .masks import Grammar, Vocabulary, allocate_bitmask, apply_bitmask

__all__ = ["SchemaLogitsProcessor"]

# For each tokenizer, by its length, the number of logits and the end ids.
_VOCABULARIES: WeakKeyDictionary[Any, dict[tuple[int, ...], Vocabulary]] = WeakKeyDictionary()


class SchemaLogitsProcessor(LogitsProcessor):
    """Holds each row of a batch to its schema, and makes it finish within `max_new_tokens`.

    `schemas` is one for all rows, or a list with one for each prompt. `end_ids` defaults to the tokenizer's
    `eos_token_id`.

    `generate` cannot take tokens back, so a token is let through only if the document can still be completed after it.
    That is worked out for the `candidates` likeliest tokens that the schema allows, and the rest are masked. It changes
    nothing for greedy decoding or for a `top_k` up to that number, until the limit is near.

    `steered` has, for each row or beam of the last run, the JSON pointers at which the limit overruled the model.
    Closing could change what a grammar's text means, so there it raises, unless `on_limit` is "close".
    """

    def __init__(
        self,
        tokenizer: Any,
        schemas: object,
        *,
        max_new_tokens: int,
        end_ids: int | Sequence[int] | None = None,
        candidates: int = 64,
        on_limit: Literal["close"] | None = None,
        **style: Unpack[Style],
    ) -> None:
        if on_limit not in ("close", None):
            raise ValueError(f'on_limit must be "close" or None, but it is {on_limit!r}')
        self._closes_text = on_limit == "close"
        self._schemas = [compiled(one) for one in (schemas if isinstance(schemas, list | tuple) else [schemas])]
        ends = tokenizer.eos_token_id if end_ids is None else end_ids
        self._end_ids = [ends] if isinstance(ends, int) else list(ends or ())
        if not (self._schemas and self._end_ids and max_new_tokens > 0 and candidates > 0):
            raise ValueError(
                "there must be a schema and an end id, and max_new_tokens and candidates must be at least 1"
            )
        self._tokenizer, self._max_new_tokens, self._candidates, self._style = (
            tokenizer,
            max_new_tokens,
            candidates,
            style,
        )
        self._prompts = torch.empty(0, 0, dtype=torch.long)
        self._length = 0
        self._grammars: list[Grammar] = []
        self._guides: list[_core.Guide] = []
        self.steered: list[list[str]] = []

    @property
    def arguments(self) -> dict[str, Any]:
        """For `model.generate(**inputs, **processor.arguments)`: this processor, its limit and its end ids."""
        # A new run, even if its prompt goes on from the last one's.
        self._length = 0
        limits = {"max_new_tokens": self._max_new_tokens, "eos_token_id": self._end_ids}
        return {"logits_processor": LogitsProcessorList([self]), **limits}

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids, (rows, size) = input_ids.cpu(), scores.shape
        start = self._prompts.shape[1]
        if not start < ids.shape[1] <= self._length + 1 or not torch.equal(ids[:, :start], self._prompts):
            self._begin(ids, size)
        self._length = ids.shape[1]

        bitmask, alive = allocate_bitmask(rows, size), []
        for row, tokens in enumerate(ids[:, self._prompts.shape[1] :].tolist()):
            if self._follow(row, tokens):
                self._guides[row].fill_bitmask(bitmask, row)
                alive.append(row)
        masked = scores.clone()
        apply_bitmask(masked, bitmask)
        best, order = (part.tolist() for part in masked.topk(min(self._candidates, size)))

        kept = torch.zeros(rows, size, dtype=torch.bool)
        for row in alive:
            offered = [token for token, score in zip(order[row], best[row], strict=True) if score > -torch.inf]
            tokens = self._guides[row].keep(offered)
            if not masked[row, tokens].isfinite().any():
                raise TurnstileError(
                    f"row {row}: another setting, such as min_new_tokens, forbids every token that fits"
                )
            guide, is_text = self._guides[row], self._schemas[row * len(self._schemas) // rows]._notation is not None
            if offered[0] not in tokens or (guide.cuts_text if is_text else guide.cuts_number)(offered[0]):
                if is_text and not self._closes_text:
                    raise TurnstileError(
                        f'row {row}: the text needs more than max_new_tokens; or give on_limit="close"'
                    )
                self._note_steering(row)
            kept[row, tokens] = True
        return masked.masked_fill_(~kept.to(masked.device), -torch.inf)

    def values(self, sequences: Any) -> list[Any]:
        """The value of each row that the last run returned, after the door check. It raises if one is not valid."""
        sequences, start = getattr(sequences, "sequences", sequences).cpu(), self._prompts.shape[1]
        if not self._guides or not torch.equal(sequences[0, :start], self._prompts[0]):
            raise ValueError("these sequences are not from this processor's last run")
        if len(sequences) % len(self._schemas):
            raise ValueError(f"there are {len(self._schemas)} schemas for {len(sequences)} sequences")
        values = []
        for row, tokens in enumerate(sequences[:, start:].tolist()):
            prompt = row * len(self._schemas) // len(sequences)
            guide = _core.Guide(self._grammars[prompt]._core, self._max_new_tokens)
            # A dead beam stops short, and the door check says so.
            with suppress(ValueError):
                guide.follow(tokens)
            values.append(self._schemas[prompt]._check(guide.text().decode(errors="replace")))
            ends_in_number = guide.text()[-1:].isdigit() and not self._schemas[prompt]._notation
            if ends_in_number and set(tokens).isdisjoint(self._end_ids):
                warn([f"row {row} was stopped in a number, which may have had more digits"], every_time=True)
        return values

    def _begin(self, prompts: Any, size: int) -> None:
        """Starts a run. Beams and several sequences for one prompt are rows next to each other."""
        count = len(self._schemas)
        if count > 1 and (len(prompts) % count or any((rows != rows[0]).any() for rows in prompts.chunk(count))):
            raise ValueError(f"there are {count} schemas for {len(prompts)} rows; give one, or one for each prompt")
        known, key = _VOCABULARIES.setdefault(self._tokenizer, {}), (len(self._tokenizer), size, *self._end_ids)
        if key not in known:
            known[key] = Vocabulary.from_tokenizer(self._tokenizer, size=size, end_ids=self._end_ids)
        self._grammars = [Grammar(schema, known[key], **self._style) for schema in self._schemas]
        each = range(len(prompts) // len(self._schemas))
        self._guides = [_core.Guide(grammar._core, self._max_new_tokens) for grammar in self._grammars for _ in each]
        self._prompts, self.steered = prompts.clone(), [[] for _ in self._guides]

    def _follow(self, row: int, tokens: list[int]) -> bool:
        """False for a dead beam: beam search fills its beams with masked tokens when too few are allowed."""
        try:
            self._guides[row].follow(tokens)
        except ValueError as error:
            if (self._prompts == self._prompts[row]).all(dim=1).sum() == 1:
                raise TurnstileError(f"row {row}: a token was taken that the masks had forbidden: {error}") from error
            return False
        return True

    def _note_steering(self, row: int) -> None:
        if not self.steered[row]:
            warn([f"the token limit is closing row {row} early; the processor's `steered` says where"], every_time=True)
        if (pointer := self._guides[row].pointer()) not in self.steered[row]:
            self.steered[row].append(pointer)
