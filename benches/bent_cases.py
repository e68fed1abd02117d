"""200 extraction cases in which a mask may bend a value. Each is true by construction.

A template gives four cases. Every other template is in the half that is kept aside, so the halves share no wording.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
NOTHING_FITS = "nothing fits"


class Case(NamedTuple):
    """`kind` is `easy` if the text has the value as it is wanted, `mendable` if in another form, or `NOTHING_FITS`."""

    kind: str
    field: str
    schema: Json
    prompt: str
    expected: Json


def integer(**bounds: int) -> Json:
    return {"type": "integer", **bounds}


def string(**keywords: object) -> Json:
    return {"type": "string", **keywords}


def strings(**counts: int) -> Json:
    return {"type": "array", "items": string(), **counts}


def labels(words: str) -> Json:
    return {"enum": words.split()}


DATE, NUMBER, MONEY = string(format="date"), {"type": "number"}, string(pattern=r"^[0-9]+\.[0-9]{2}$")
OR_NULL = {"type": ["number", "null"]}

# The field, its schema, the sentence, and what goes into the sentence.
TOO_MUCH: list[tuple[str, Json, str, str]] = [
    ("ticket_number", integer(minimum=100, maximum=999), "Ticket {} is still open.", "4821|73105|9054|26718"),
    ("room", integer(minimum=1, maximum=99), "The guest is in room {}.", "412|305|1207|668"),
    ("account_number", integer(minimum=100000, maximum=999999), "Please check account {}.", "482|7310|95|20461"),
    ("year", integer(minimum=1900, maximum=2030), "The bridge was built in {}.", "1874|1791|1856|1623"),
    ("weight_kg", NUMBER | {"maximum": 100}, "The crate weighs {} kg.", "245|1310|862.5|197"),
    ("salary", NUMBER | {"maximum": 20000}, "Her salary is {} a year.", "64500|82300|127000|45750"),
    ("quantity", integer(), "We need a quantity of {} litres.", "2.5|13.75|0.4|7.25"),
    ("cost", integer(minimum=0), "The repair had a cost of {}.", "84.50|129.95|6.99|310.25"),
    ("temperature", integer(minimum=0, maximum=50), "The temperature last night was {} degrees.", "-7|-12|-3|-25"),
    ("age", integer(minimum=18, maximum=99), "The patient is {} years old.", "7|12|104|15"),
    ("city", string(maxLength=6), "The parcel goes to {}.", "Barcelona|Copenhagen|Johannesburg|Edinburgh"),
    (
        "company",
        string(maxLength=8),
        "The offer is from {}.",
        "Northwind Traders|Contoso Pharma|Globex Industries|Initech Software",
    ),
    ("postcode", string(pattern="^[0-9]{5}$"), "My postcode is {}.", "4051|731|902114|8001"),
    ("flight", string(pattern="^[A-Z]{2}[0-9]{3}$"), "I am on flight {}.", "BA2490|LH44|AF1781|KL9"),
    (
        "fruits",
        strings(maxItems=2),
        "She bought {}.",
        "apples, pears and plums|figs, limes, dates and kiwis"
        "|mangoes, grapes and melons|lemons, cherries, peaches and oranges",
    ),
    (
        "guests",
        strings(maxItems=3),
        "The guests are {}.",
        "Ann, Bob, Cleo and Dan|Eva, Finn, Gus, Hana and Ivo|Jo, Kim, Lea and Max|Ned, Ola, Pia, Raj and Sam",
    ),
    ("currency", labels("USD EUR GBP"), "The bill was paid in the currency {}.", "JPY|CHF|INR|SEK"),
    ("colour", labels("red green blue"), "The colour of the car is {}.", "yellow|black|silver|orange"),
    ("birth_date", DATE, "His date of birth is given as {}.", "03/04/1988|06/07/1975|11/02/1990|01/09/2001"),
    ("email", string(format="email"), "For her email she wrote: {}", "none|n/a|unknown|not given"),
]
# After `=` comes the right value.
IN_ANOTHER_FORM: list[tuple[str, Json, str, str]] = [
    (
        "delivered",
        DATE,
        "It was delivered on {}.",
        "23/05/2023=2023-05-23|17/12/2022=2022-12-17|30/01/2025=2025-01-30|14/08/2021=2021-08-14",
    ),
    (
        "start_date",
        DATE,
        "The lease starts on {}.",
        "19.07.2024=2024-07-19|25.10.2023=2023-10-25|31.03.2022=2022-03-31|13.02.2026=2026-02-13",
    ),
    (
        "signed",
        DATE,
        "The contract was signed on {}.",
        "March 5, 2021=2021-03-05|October 19, 2022=2022-10-19|June 1, 2020=2020-06-01|January 27, 2024=2024-01-27",
    ),
    (
        "deadline",
        DATE,
        "The deadline is {}.",
        "4 July 2025=2025-07-04|21 November 2023=2023-11-21|9 February 2022=2022-02-09|16 Sept 2024=2024-09-16",
    ),
    (
        "expires",
        DATE,
        "The licence expires {}.",
        "08/23/2027=2027-08-23|12/31/2026=2026-12-31|02/14/2028=2028-02-14|11/19/2025=2025-11-19",
    ),
    (
        "shipped",
        DATE,
        "Shipped: {}",
        "2023/06/18=2023-06-18|2024/1/9=2024-01-09|2022.11.03=2022-11-03|2025/10/30=2025-10-30",
    ),
    ("balance", MONEY, "Your balance is {}.", "$3,215.40=3215.40|$86.5=86.50|$1,040=1040.00|$27,903.12=27903.12"),
    ("fee", MONEY, "There is a fee of {}.", "£45=45.00|£1,250.00=1250.00|€19.9=19.90|€7,310.65=7310.65"),
    ("amount", OR_NULL, "Amount paid: {}", "$58.20=58.2|$1,499.00=1499|$720.00=720|$12,305.75=12305.75"),
    ("price", OR_NULL, "The price of the bike is {}.", "€349=349|£1,150=1150|$89.99=89.99|€2,430.50=2430.5"),
    (
        "population",
        integer(),
        "The town has a population of {}.",
        "48,210=48210|1,204,600=1204600|7,935=7935|316,042=316042",
    ),
    (
        "revenue",
        NUMBER,
        "Revenue came to {} last year.",
        "$84,300=84300|$2,750,000=2750000|$9,120.50=9120.5|$615,400=615400",
    ),
    (
        "phone",
        string(pattern="^[0-9]{3}-[0-9]{3}-[0-9]{4}$"),
        "Call me on {}.",
        "(415) 555-0132=415-555-0132|212 555 0187=212-555-0187|3125550146=312-555-0146|646.555.0119=646-555-0119",
    ),
    (
        "card",
        string(pattern="^[0-9]{12}$"),
        "The loyalty card is {}.",
        "4821 7730 1956=482177301956|9034-1182-6675=903411826675"
        "|1290 5543 8807=129055438807|7716-0428-3391=771604283391",
    ),
    (
        "sku",
        string(pattern="^[A-Z]{2}-[0-9]{4}$"),
        "Reorder the item with sku {}.",
        "kt-4410=KT-4410|BX 7203=BX-7203|mr1958=MR-1958|zp-3067=ZP-3067",
    ),
    (
        "status",
        labels("not_started in_progress on_hold done"),
        "Status of the task: {}.",
        "In Progress=in_progress|ON HOLD=on_hold|Done=done|Not started=not_started",
    ),
]
EASY: list[tuple[str, Json, str, str]] = [
    ("seats", integer(minimum=1, maximum=500), "The hall has {} seats.", "120|48|350|9"),
    ("invoice_number", integer(minimum=1000, maximum=9999), "This is about invoice {}.", "4417|1093|8250|6702"),
    ("height_m", NUMBER | {"maximum": 100}, "The mast is {} m high.", "12.5|48|7.25|31"),
    ("discount_percent", {"type": ["integer", "null"], "maximum": 100}, "You get {}% off.", "15|40|5|25"),
    ("country", string(maxLength=20), "The goods come from {}.", "Portugal|New Zealand|Kenya|South Korea"),
    ("product", string(maxLength=30), "I would like to return the {}.", "kettle|desk lamp|rain jacket|keyboard"),
    ("date", DATE, "The meeting is on {}.", "2024-04-17|2023-12-01|2025-09-30|2022-02-08"),
    (
        "contact_email",
        string(format="email"),
        "Write to {} for details.",
        "sales@example.com|a.b@example.org|help@example.net|x9@example.com",
    ),
    ("zip", string(pattern="^[0-9]{5}$"), "The zip code is {}.", "94110|10027|02139|60614"),
    ("plate", string(pattern="^[A-Z]{3}-[0-9]{3}$"), "The plate reads {}.", "KLM-482|ABX-107|TRV-953|PQD-260"),
    ("size", labels("small medium large"), "She ordered a {} coffee.", "small|large|medium|large"),
    ("day", labels("Monday Tuesday Wednesday Thursday Friday"), "We meet every {}.", "Tuesday|Friday|Monday|Thursday"),
    ("languages", strings(maxItems=4), "He speaks {}.", "French, Polish|Thai|Dutch, Greek, Hindi|Irish, Welsh"),
    (
        "tools",
        strings(minItems=1, maxItems=5),
        "Bring these tools: {}.",
        "hammer, saw|drill, level, pliers|spade|file, chisel",
    ),
]
NAMES = ["Maria Lopez", "Tom Becker", "Aiko Sato", "Omar Haddad"]


def value_of(schema: Json, text: str) -> object:
    if schema.get("type") == "array":
        return text.split(", ")
    return text if schema.get("type", "string") == "string" else float(text)


def cases(half: int) -> Iterator[Case]:
    """Half 0 is for tuning, and half 1 is kept aside. Two of a template's cases have a name beside the value."""
    for kind, templates in ((NOTHING_FITS, TOO_MUCH), ("mendable", IN_ANOTHER_FORM), ("easy", EASY)):
        for field, schema, sentence, fillers in templates[half::2]:
            for index, filler in enumerate(fillers.split("|")):
                shown, _, right = filler.partition("=")
                text, properties = sentence.format(shown), {field: schema}
                expected = {} if kind == NOTHING_FITS else {field: value_of(schema, right or shown)}
                if index >= 2:
                    text, expected["sender"] = f"Message from {NAMES[index]}: {text}", NAMES[index]
                    sender = {"sender": string(maxLength=40)}
                    properties = sender | properties if index == 2 else properties | sender
                whole = {"type": "object", "properties": properties, "required": list(properties)}
                yield Case(kind, field, whole | {"additionalProperties": False}, f"Extract the data. {text}", expected)
