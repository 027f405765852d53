"""Runs the manual's examples, a page at a time, in an empty folder beside `../shared`.

In an `sh` block, the commands on users' own data run if the page has supplied their first file.
`test_tutorials.py` runs the tutorials.
"""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import hts_pipeline as hts
from hts_pipeline.cli.main import app
from tests.manual import ROOT, TUTORIALS, examples, forbid_network, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*PAGES, *sorted(TUTORIALS.glob("*.md")), ROOT / "CHANGELOG.md"]
SUPPLY_ALL_FILES = {"reconciliation.md", "conditioning.md", "forecast.md", "files.md"}
OWN_DATA = re.compile(r"^hts (?:reconcile|forecast|allocate|condition) .*", re.MULTILINE)


def has_examples(page):
    return any(words == ["python"] or OWN_DATA.search(text) for words, _, text in examples(page))


def run_commands(page, text):
    for command in OWN_DATA.findall(text.replace("\\\n", " ")):
        arguments = shlex.split(command, comments=True)[1:]
        if page.name in SUPPLY_ALL_FILES or Path(arguments[1]).exists():
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.stderr}"
            assert result.stdout.count("\n") > 1 or "--out" in arguments, command


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    forbid_network(monkeypatch)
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


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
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
