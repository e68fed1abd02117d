"""How many of the values that the mask bends are reported or mended, on one half of `bent_cases.py`.

A value is judged against the text that it was made from. Where nothing fits, whatever is written counts as made wrong
by the mask, even if the model bent it itself. Easy values are counted apart.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import quality
import turnstile
from bent_cases import NOTHING_FITS, Case, cases
from quality import Json, share


def answers(engine: turnstile.Engine, half: Sequence[Case], options: Json) -> list[turnstile.Generation[Any]]:
    return engine.batch(turnstile.Request(case.schema, case.prompt, max_tokens=120, **options) for case in half)


def tally(case: Case, answer: turnstile.Generation[Any], unmended: turnstile.Generation[Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for field, value in answer.value.items():
        kind = case.kind if field == case.field else "easy"
        is_reported = any(f"{overruled.path}/".startswith(f"/{field}/") for overruled in answer.overruled)
        is_right = kind != NOTHING_FITS and value == case.expected[field]
        was_right = kind != NOTHING_FITS and unmended.value[field] == case.expected[field]
        counts.update({kind: 1, f"{kind} right": is_right, f"{kind} right unmended": was_right})
        counts.update({"right unmended": was_right, "made wrong": was_right and not is_right})
        if kind == "easy":
            counts["alarms"] += is_reported
        elif not is_right:
            counts.update({"wrong": 1, "reported": is_reported})
    return counts


def main() -> None:
    parser = quality.parser(__doc__)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="0 was for tuning, and 1 was kept aside")
    parser.add_argument("--verbose", action="store_true", help="print each case with a miss")
    args = parser.parse_args()
    engine, half = quality.engine(args.model), list(cases(args.half))
    counts: Counter[str] = Counter()
    for case, answer, unmended in zip(
        half, answers(engine, half, {}), answers(engine, half, {"mend": False}), strict=True
    ):
        own = tally(case, answer, unmended)
        counts.update(own)
        is_missed = own["wrong"] > own["reported"] or own["mendable"] > own["mendable right"]
        if args.verbose and (is_missed or own["alarms"] or own["easy"] > own["easy right"]):
            print(case.kind, json.dumps(case.prompt), answer.text, answer.overruled, answer.restated)
    print("wrong values that are reported:", share(counts["reported"], counts["wrong"]))
    print("values in another form that are right:", share(counts["mendable right"], counts["mendable"]))
    print("  without mending:", share(counts["mendable right unmended"], counts["mendable"]))
    print("easy values that raise an alarm:", share(counts["alarms"], counts["easy"]))
    print("  that are right:", share(counts["easy right"], counts["easy"]))
    print("right values that mending makes wrong:", share(counts["made wrong"], counts["right unmended"]))


if __name__ == "__main__":
    main()
