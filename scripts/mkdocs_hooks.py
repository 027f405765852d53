"""Makes a site of pages that are written to be read in the repository."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).parents[1]
# MkDocs reads only docs/. These files of the root get these names in it.
_FROM_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "LICENSE": "LICENSE.txt"}
# The word after a block's language is for the tests: a file's name, or `fragment`.
_FENCE = re.compile(r"^(```\w+) (\S+)$", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, in_site in _FROM_ROOT.items():
        text = (_ROOT / name).read_text("utf-8").replace("](docs/", "](")
        for other, its_name in _FROM_ROOT.items():
            text = text.replace(f"]({other}", f"]({its_name}")
        files.append(File.generated(config, in_site, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    for name, in_site in _FROM_ROOT.items():
        markdown = markdown.replace(f"../{name}", in_site)
    return _FENCE.sub(_titled, markdown)


def _titled(fence: re.Match[str]) -> str:
    language, word = fence.groups()
    return language if word == "fragment" else f'{language} title="{word}"'
