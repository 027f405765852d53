"""How long each command takes to show its help, which is all that it loads before any work."""

from benchmarks.measure import hts
from benchmarks.suite import Case
from hts_pipeline.cli.main import app


def _help(*words: object) -> Case:
    name = " ".join(map(str, ("hts", *words, "--help")))
    return Case(
        name, "CLI", "", lambda _: hts(*words, "--help"), grows=False, repeats=3, target_s=0.3
    )


CASES = [_help(), *(_help(command.name) for command in app.registered_commands)]
