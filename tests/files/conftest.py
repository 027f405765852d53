import io
import sys

import polars as pl
import pytest

from hts_pipeline.cli.main import main


@pytest.fixture
def hts(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its table, or else its one-line error."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hts", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        if stop.value.code:
            return err.splitlines()[-1]
        return pl.read_csv(io.StringIO(out)) if out else None

    return run
