"""Replaces a file whole: a reader, a kill or a power cut finds the old one or the new one."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_write(file: Path) -> Iterator[Path]:
    """A private path of the same name to write to. It becomes `file` unless the block raises."""
    # A link, as configuration tools make them, stays a link.
    target = file.resolve()
    with TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder, file.name)
        yield draft
        flush(draft)
        draft.replace(target)
    flush(target.parent)


def flush(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network disks cannot.
            raise
    finally:
        os.close(descriptor)


def set_aside(path: Path, to: Path) -> None:
    """Move what is damaged out of the way, where a person can still look at it."""
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, to)
