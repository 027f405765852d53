"""Keeps a user's SQL from writing into the home by mistake.

DuckDB can only be denied a folder for reading and writing alike, and only by listing all the
others. So the statements that write files are read for their targets.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import duckdb

from hts_pipeline.errors import InputError

_STRING = duckdb.token_type.string_const
_SETS_A_PATH = re.compile(r"(?:set|pragma|call) .*(?:output|path|director)")
_PLAIN = re.compile(r"'(?:[^']|'')*'|\"[^\"]*\"")


def refuse_writes(statement: str, home: Path, tables: str) -> None:
    for target in _targets(statement):
        if not _PLAIN.fullmatch(target):
            raise InputError("Name the file to write in plain quotes, such as 'peaks.csv'.")
        name = re.sub(r"^(?:file:(?://localhost)?|duckdb:|sqlite:)", "", target[1:-1])
        path = Path(name.replace("''", "'")).expanduser().resolve()
        # Overwriting a folder empties it, and so any home inside.
        empties_home = home.is_relative_to(path) and "overwrite" in statement.lower()
        if path.is_relative_to(home) or empties_home or f"{name}/".startswith(f"{tables}/"):
            raise InputError(f"`hts sql` cannot write into the home, {home}. Name another place.")


def _targets(statement: str) -> Iterator[str]:
    text, marks = statement.encode(), duckdb.tokenize(statement)
    ends = [*(start for start, _ in marks[1:]), len(text)]
    tokens = [
        (text[start:end].decode().strip(), kind)
        for (start, kind), end in zip(marks, ends, strict=False)
        if kind != duckdb.token_type.comment
    ]
    outer, depth = [], 0
    for token, _ in tokens:
        depth -= token == ")"
        outer += [token] if depth == 0 else []
        depth += token == "("
    words = [token.lower() for token in outer]
    if _SETS_A_PATH.match(" ".join(token.lower() for token, kind in tokens if kind != _STRING)):
        yield from (token for token, kind in tokens if kind == _STRING)
    elif words[0] in ("copy", "export", "attach", "explain", "prepare"):
        verb = next((word for word in words if word in ("copy", "export", "attach")), None)
        if verb == "copy" and "to" in words and words[1:3] != ["from", "database"]:
            yield from outer[words.index("to") + 1 :][:1]
        elif verb in ("export", "attach") and "read_only" not in statement.lower():
            yield next((token for token in outer if _PLAIN.fullmatch(token)), "")
