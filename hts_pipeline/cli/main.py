"""The `hts` entry point.

Every command module is imported to build the help, so each imports its libraries inside `command`.
"""

import gc
import logging
import re
import sys
import warnings
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from hts_pipeline.cli.allocator import reuse_freed_memory
from hts_pipeline.errors import HtsError

_SECTIONS = {
    "A home: US electricity demand, or your own data after init": (
        *("demo", "init", "run", "backfill", "ui"),
        *("status", "show", "report", "sql", "repair", "study"),
        *("paths", "chance", "adjust"),
        *("explain", "what-if", "deliver"),
    ),
    "Your own files, in one step": ("reconcile", "forecast", "allocate", "condition"),
}
_ALLOCATIONS_PER_COLLECTION = 100_000
_EXAMPLE = re.compile(r"^(?:Example: )?`(hts [^`]+)`$", re.MULTILINE)


class _Command(TyperCommand):
    """A docstring's lines that are just `hts ...` are examples, never wrapped, so they paste."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        text = self.help or ""
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(_EXAMPLE.sub("", text).strip())
        with formatter.section("Examples"):
            for example in _EXAMPLE.findall(text):
                formatter.write(f"  {example}\n")


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            rows = [(name, self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Commands,
    help="Hierarchical forecasts that add up. Start with `hts demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help: loading Rich's formatter would triple the time that it takes.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


@app.callback()
def _root() -> None:
    pass


for names in _SECTIONS.values():
    for name in names:
        module = import_module(f"{__package__}.{name.replace('-', '_')}")
        app.command(name, cls=_Command)(module.command)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    handler.setLevel(logging.WARNING)
    logging.getLogger("hts_pipeline").addHandler(handler)
    # joblib replaces a worker whose memory has grown, and no work is lost by it.
    warnings.filterwarnings("ignore", "A worker stopped", module="joblib")
    # Each of Dagster's events leaves cycles behind, and the default would keep searching them.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    reuse_freed_memory()
    try:
        app()
    except (HtsError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        # Or Python would search every library's objects for cycles on its way out.
        gc.freeze()
