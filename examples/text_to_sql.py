"""Answers a question about a SQLite database with a query that can name only its tables and their own columns."""

import argparse
import json
import re
import sqlite3
from pathlib import Path

import turnstile

SHARED = r"""
FUNCTION: "COUNT" | "SUM" | "AVG" | "MIN" | "MAX"
OPERATOR: " = " | " != " | " < " | " > " | " <= " | " >= " | " LIKE "
VALUE: /-?[0-9]{1,12}(\.[0-9]{1,6})?/ | /'[^'\n]{0,40}'/
LIMIT: " LIMIT " /[1-9][0-9]{0,3}/
"""
# For each table, so that a column goes only with its own.
SELECT = """
select_{n}: "SELECT " "DISTINCT "? shown_{n} " FROM " {table} where_{n}? (" GROUP BY " COLUMN_{n})? order_{n}? LIMIT?
shown_{n}: "*" | item_{n} (", " item_{n})~0..5
item_{n}: COLUMN_{n} | "COUNT(*)" | FUNCTION "(" COLUMN_{n} ")"
where_{n}: " WHERE " COLUMN_{n} OPERATOR VALUE ((" AND " | " OR ") COLUMN_{n} OPERATOR VALUE)~0..3
order_{n}: " ORDER BY " item_{n} (" ASC" | " DESC")?
COLUMN_{n}: {columns}
"""


def identifier(name: str, database: sqlite3.Connection) -> str:
    """A name as SQL has it. It is quoted only if it must be, since that is what a model expects."""
    try:
        if re.fullmatch(r"[A-Za-z_]\w*", name) and database.execute(
            f"SELECT {name} FROM (SELECT 7 AS [{name}])"
        ).fetchone() == (7,):
            return name
    except sqlite3.OperationalError:
        pass
    return '"' + name.replace('"', '""') + '"'


def tables_of(database: sqlite3.Connection) -> dict[str, list[str]]:
    listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
    return {
        identifier(table, database): [
            identifier(column, database)
            for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])
        ]
        for (table,) in listed.fetchall()
    }


def grammar_of(tables: dict[str, list[str]]) -> str:
    """Each name goes in as a string literal, so none can change the grammar."""

    def literal(name: str) -> str:
        return json.dumps(name, ensure_ascii=False)

    start = "start: (" + " | ".join(f"select_{n}" for n in range(len(tables))) + ') ";"'
    selects = (
        SELECT.format(n=n, table=literal(table), columns=" | ".join(map(literal, columns)))
        for n, (table, columns) in enumerate(tables.items())
    )
    return start + "".join(selects) + SHARED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("question")
    parser.add_argument("--model", default="smollm2-1.7b")
    arguments = parser.parse_args()

    database = sqlite3.connect(f"{arguments.database.resolve().as_uri()}?mode=ro", uri=True)
    if not (tables := tables_of(database)):
        parser.error(f"{arguments.database} has no tables")
    described = "\n".join(f"CREATE TABLE {table} ({', '.join(columns)});" for table, columns in tables.items())
    prompt = f"{described}\n\nWrite one SQLite query, and nothing else: {arguments.question}"
    schema = turnstile.Schema.lark(grammar_of(tables))
    query = turnstile.Engine(arguments.model).ask(schema, prompt, show_schema=False)
    print(query, *database.execute(query).fetchall(), sep="\n")


if __name__ == "__main__":
    main()
