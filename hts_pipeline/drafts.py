"""Replaces a file whole: a reader, a kill or a power cut finds the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A private path of the same name to write to. It becomes `file` unless the block raises."""
    # A link, as configuration tools make them, stays a link.
    target = file.resolve()
    with TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder, file.name)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
