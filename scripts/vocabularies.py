"""The real vocabularies of models that cannot be downloaded everywhere, from the packages that hold them.

llama.cpp's converter knows each by a hash of how it splits a text, and so refuses one that is rebuilt wrongly.
"""

import base64
import json
import subprocess
from importlib.resources import files
from pathlib import Path
from typing import Any

from gguf import GGUFReader
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
# What Qwen 3 added to Qwen 2's vocabulary, and what gpt-oss added to o200k.
QWEN_3 = {151657: "<tool_call>", 151658: "</tool_call>", 151667: "<think>", 151668: "</think>"}
HARMONY = "startoftext endoftext 0 1 return constrain 4 channel start end message 9 10 11 call".split()
TEKKEN = {
    **dict(enumerate("<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]".split())),
    **{8: "[/TOOL_RESULTS]", 9: "[TOOL_CALLS]", 17: "[SYSTEM_PROMPT]", 18: "[/SYSTEM_PROMPT]"},
    **{32: "[ARGS]", 34: "[THINK]", 35: "[/THINK]"},
}

Merges = list[tuple[str, str]]


def qwen(sources: Path, name: str) -> Any:
    """llama.cpp's file for Qwen 3.5 has that family's way of splitting text, and only Qwen 2's tokens."""
    pieces, controls, merges = read(sources / f"models/ggml-vocab-{name}.gguf")
    for index, text in QWEN_3.items():
        pieces[index] = text
        controls.append(text)
    letters = r"\p{L}" if name == "qwen2" else r"\p{L}\p{M}"
    pattern = rf"{CONTRACTION}|{LEAD}[{letters}]+|\p{{N}}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{SPACES}"
    tokenizer = byte_level(pieces, merges, pattern)
    tokenizer.normalizer = normalizers.NFC()
    return finish(tokenizer, controls, eos_token="<|im_end|>")


def gemma(sources: Path) -> Any:
    pieces, controls, merges = read(sources / "models/ggml-vocab-gemma-4.gguf")
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return finish(tokenizer, controls, bos_token="<bos>", eos_token="<eos>", extra_special_tokens=controls)


def harmony() -> Any:
    packages = json.loads(subprocess.check_output(["cargo", "metadata", "--quiet", "--format-version", "1"]))[
        "packages"
    ]
    crate = next(Path(package["manifest_path"]).parent for package in packages if package["name"] == "tiktoken-rs")
    lines = (crate / "assets/o200k_base.tiktoken").read_text().splitlines()
    pieces, merges = by_rank([line.split()[0] for line in lines])
    controls = [f"<|{name}|>" for name in HARMONY]
    words = f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    pattern = rf"{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
    return finish(byte_level(pieces + controls, merges, pattern), controls, eos_token="<|return|>")


def tekken() -> Any:
    file = json.loads((files("mistral_common") / "data/tekken_240911.json").read_text())
    controls = [TEKKEN.get(index, f"<SPECIAL_{index}>") for index in range(1000)]
    pieces, merges = by_rank([token["token_bytes"] for token in file["vocab"][: 2**17 - len(controls)]])
    tokenizer = byte_level(controls + pieces, merges, file["config"]["pattern"])
    return finish(tokenizer, controls, bos_token="<s>", eos_token="</s>", add_bos_token=True)


def read(file: Path) -> tuple[list[str], list[str], Merges]:
    """A GGUF file's tokens, its control tokens and its merges."""
    fields = GGUFReader(file).fields
    pieces, kinds, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ["tokens", "token_type", "merges"])
    controls = [piece for piece, kind in zip(pieces, kinds, strict=True) if kind in (3, 4) and piece[:4] != "[PAD"]
    return pieces, controls, [merge.partition(" ")[::2] for merge in merges]


def by_rank(encoded: list[str]) -> tuple[list[str], Merges]:
    """Tokens in base 64, in the byte-level alphabet, and with every split of a token as a merge."""
    hidden = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
    alphabet = {byte: 0x100 + index for index, byte in enumerate(hidden)}
    pieces = [base64.b64decode(token).decode("latin-1").translate(alphabet) for token in encoded]
    known = set(pieces)
    splits = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    return pieces, [(left, right) for left, right in splits if left in known and right in known]


def byte_level(pieces: list[str], merges: Merges, pattern: str) -> Any:
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence([split, to_bytes]), decoders.ByteLevel()
    return tokenizer


def finish(tokenizer: Any, controls: list[str], **settings: Any) -> Any:
    tokenizer.add_special_tokens([AddedToken(control, special=True, normalized=False) for control in controls])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **settings)
