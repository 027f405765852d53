"""Runs the manual's examples. The words that open a fenced block say how it is treated.

- A `python` block runs, and one with `>>>` must print what it shows.
- A block that names a file, as `csv sales.csv` does, is saved as that file.
- A `fragment` is left alone.
"""

import doctest
import json
import os
import shlex
import shutil
import socket
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from hts_pipeline.cli.main import app

ROOT = Path(__file__).parents[1]
TUTORIALS = ROOT / "docs" / "tutorials"


def examples(page):
    """Each block's opening words, first line and text."""
    blocks = [t for t in MarkdownIt().parse(page.read_text("utf-8")) if t.type == "fence"]
    return [(block.info.split(), block.map[0] + 1, block.content) for block in blocks]


def run_python(page, line, text, names):
    if ">>>" not in text:
        exec(compile("\n" * line + text, page, "exec"), names)
        return
    session = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), line)
    assert not doctest.DocTestRunner(verbose=False).run(session, clear_globs=False).failed
    names.update(session.globs)


def forbid_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))


class Followed(NamedTuple):
    """A tutorial's folder, and what its commands printed, by the word after `hts`."""

    folder: Path
    stdout: dict[str, list[str]]
    stderr: dict[str, list[str]]


def follow(name, tmp_path_factory):
    """Do all that a tutorial says, once for all of the test session's workers."""
    base = tmp_path_factory.getbasetemp()
    record = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"{name}.json"
    with FileLock(record.with_suffix(".lock")):
        if not record.exists():
            folder = tmp_path_factory.mktemp(name)
            record.write_text(json.dumps([str(folder), *_follow(TUTORIALS / f"{name}.md", folder)]))
    folder, stdout, stderr = json.loads(record.read_text())
    return Followed(Path(folder), stdout, stderr)


def _follow(page, folder):
    stdout, stderr, names = {}, {}, {}
    with pytest.MonkeyPatch.context() as patch:
        forbid_network(patch)
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setenv("HTS_HOME", str(folder / "unnamed_home"))
        # Starting workers would take longer than these fits.
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        for words, line, text in examples(page):
            match words:
                case [_, "fragment"]:
                    pass
                case ["python"]:
                    run_python(page, line, text, names)
                case [_, file]:
                    Path(file).write_text(text, "utf-8")
                case ["sh"]:
                    for command in text.replace("\\\n", " ").splitlines():
                        _run(shlex.split(command, comments=True), stdout, stderr)
                case _:
                    pytest.fail(f"{page.name}, line {line}: cannot run a block of {words}")
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)
    return stdout, stderr


def _run(words, stdout, stderr):
    match words:
        case ["cp", source, target]:
            shutil.copy(source, target)
        case ["hts", command, *arguments]:
            result = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
            assert result.exit_code == 0, f"{shlex.join(words)}\n{result.stderr}"
            stdout.setdefault(command, []).append(result.stdout)
            stderr.setdefault(command, []).append(result.stderr)
        case _:
            pytest.fail(f"Cannot run {shlex.join(words)}")
