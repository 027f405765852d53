"""Every command's help has examples that can be pasted."""

import shlex

import pytest
from typer.testing import CliRunner

from hts_pipeline.cli.main import app


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda command: command.name)
def test_examples_are_whole_lines_with_options_that_exist(command):
    text = CliRunner().invoke(app, [command.name, "--help"], terminal_width=60).stdout
    examples, _, rest = text.partition("Examples:\n")[2].partition("\n\n")
    assert examples
    for line in examples.splitlines():
        assert f"`{line.strip()}`" in command.callback.__doc__
        words = shlex.split(line)
        assert words[:2] == ["hts", command.name]
        assert all(word in rest for word in words if word.startswith("--"))
