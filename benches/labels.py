"""`classify` against a bare enum, on random subsets of ten BANKING77 labels.

The labels of a subset are equally common. Plain results depend on no other row, so a file in which one label has a
share of the rows scores that label's accuracy with that weight. Each label takes its turn as the common one.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import quality
import turnstile

LABELS = 10


def skewed(expected: Sequence[str], given: Sequence[str], share: float) -> list[float]:
    """For each label, the accuracy on a file in which it has `share` of the rows."""
    pairs = list(zip(expected, given, strict=True))
    right = [mean(own == label for label, own in pairs if label == name) for name in dict.fromkeys(expected)]
    return [share * own + (1 - share) * (sum(right) - own) / (len(right) - 1) for own in right]


def main() -> None:
    parser = quality.parser(__doc__)
    parser.add_argument("banking77", type=Path, help="JSON Lines with text and category")
    parser.add_argument("--subsets", type=int, default=4)
    parser.add_argument("--rows", type=int, default=8, help="for each label")
    args = parser.parse_args()
    rows, engine = quality.rows(args.banking77), quality.engine(args.model)
    scored: dict[str, list[tuple[float, bool]]] = {}
    lopsided: dict[float, list[tuple[float, float]]] = {0.9: [], 1.0: []}
    for seed in range(args.subsets):
        pick = random.Random(seed).sample
        labels = pick(sorted({row["category"] for row in rows}), LABELS)
        subset = [row for name in labels for row in pick([row for row in rows if row["category"] == name], args.rows)]
        texts, expected = [row["text"] for row in subset], [row["category"] for row in subset]

        prompts = [f"Classify this message: {text}" for text in texts]
        for name, options in (("bare enum, version 1", quality.VERSION_1), ("bare enum, default", {})):
            answers = engine.batch(turnstile.Request({"enum": labels}, p, confidence=True, **options) for p in prompts)
            pairs = zip(answers, expected, strict=True)
            scored.setdefault(name, []).extend(((a.confidence or {})[""], a.value == label) for a, label in pairs)
            if options:
                by_enum = [answer.value for answer in answers]
        for name, balance in (("classify", False), ("classify --balance", True)):
            results = engine.classify(labels, texts, balance=balance)
            both = zip(results, expected, strict=True)
            scored.setdefault(name, []).extend((r.probabilities[r.label], r.label == label) for r, label in both)
            for share, files in lopsided.items() if not balance else ():
                plain = skewed(expected, [result.label for result in results], share)
                files.extend(zip(plain, skewed(expected, by_enum, share), strict=True))

    for name, own in scored.items():
        print(f"{name}: {quality.share(sum(right for _, right in own), len(own))}, AUROC {quality.auroc(own):.3f}")
    for share, files in lopsided.items():
        ours, enum = (mean(column) for column in zip(*files, strict=True))
        behind = quality.share(sum(own < other for own, other in files), len(files))
        print(f"one label has {share:.0%}: classify {ours:.0%}, bare enum {enum:.0%}; classify is behind in {behind}")


if __name__ == "__main__":
    main()
