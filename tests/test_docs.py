"""Runs the manual's examples, a page at a time, in an empty folder beside `../shared`.

- A `python` block runs, and one with `>>>` must print what it shows. `python fragment` does not.
- A block that opens with `csv NAME` is saved as that file.
- In an `sh` block, the commands on users' own data run if the page has supplied their first file.
"""

import doctest
import re
import shlex
import socket
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import hts_pipeline as hts
from hts_pipeline.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SUPPLY_ALL_FILES = {"reconciliation.md", "conditioning.md", "forecast.md", "files.md"}
OWN_DATA = re.compile(r"^hts (?:reconcile|forecast|allocate|condition) .*", re.MULTILINE)


def examples(page):
    """Each block's opening words, first line and text."""
    blocks = [t for t in MarkdownIt().parse(page.read_text("utf-8")) if t.type == "fence"]
    return [(block.info.split(), block.map[0] + 1, block.content) for block in blocks]


def has_examples(page):
    return any(words == ["python"] or OWN_DATA.search(text) for words, _, text in examples(page))


def run_python(page, line, text, names):
    if ">>>" not in text:
        exec(compile("\n" * line + text, page, "exec"), names)
        return
    session = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), line)
    assert not doctest.DocTestRunner(verbose=False).run(session, clear_globs=False).failed
    names.update(session.globs)


def run_commands(page, text):
    for command in OWN_DATA.findall(text.replace("\\\n", " ")):
        arguments = shlex.split(command, comments=True)[1:]
        if page.name in SUPPLY_ALL_FILES or Path(arguments[1]).exists():
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.stderr}"
            assert result.stdout.count("\n") > 1 or "--out" in arguments, command


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    (tmp_path / "checkout").mkdir()
    monkeypatch.chdir(tmp_path / "checkout")
    names = {}
    for words, line, text in examples(page):
        match words:
            case ["python"]:
                if "../shared" in text and not (tmp_path / "shared").exists():
                    (tmp_path / "shared").symlink_to(request.getfixturevalue("shared"))
                run_python(page, line, text, names)
            case ["csv", name]:
                Path(name).write_text(text, "utf-8")
            case ["sh"]:
                run_commands(page, text)


def test_every_method_is_described():
    text = (ROOT / "docs" / "reconciliation.md").read_text("utf-8")
    assert [
        name for name in hts.METHODS if f"`{name.replace('middle_out_', '_')}`" not in text
    ] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{path}#{anchor}"
