"""`hts demo`."""

import os
import shlex
from datetime import date

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.days import DayRange

_HISTORY = DayRange(date(2025, 4, 1), date(2025, 7, 31))
_SCORED = DayRange(date(2025, 7, 1), date(2025, 7, 31))


def command(home: options.Home = None) -> None:
    """Run the whole pipeline on a simulated sample. It needs no network and no key.

    It uses the home that you name if that holds no real data, and otherwise `demo` inside it. It
    ends with the address of its report.

    Example: `hts demo`
    """
    from hts_pipeline.cli.pipeline_output import emit_scores
    from hts_pipeline.console import say
    from hts_pipeline.datasets.eia.dataset import SIMULATED_MARKER
    from hts_pipeline.home import HOME_VARIABLE, Home
    from hts_pipeline.orchestration.launch import launch
    from hts_pipeline.settings import is_simulated
    from hts_pipeline.sources.sample import simulate, write_eia_files

    where = Home.at(home)
    named = home is not None or os.environ.get(HOME_VARIABLE)
    in_use = where.settings_file.exists() or where.tables.exists()
    if not named or (in_use and not is_simulated(where)):
        where = Home(where.folder / "demo")

    say(f"Simulating {_HISTORY} in {where.folder}")
    sample = where.folder / "simulated_sample"
    sample.mkdir(parents=True, exist_ok=True)
    (sample / SIMULATED_MARKER).write_text("These files are simulated. They are not EIA's data.\n")
    write_eia_files(simulate(_HISTORY), sample)
    emit_scores(launch(where, _SCORED, source=str(sample)), _SCORED)

    at = f"--home {shlex.quote(str(where.folder))}"
    real = " --home ANOTHER_FOLDER" if where == Home.at() else ""
    say(
        "\nNext:\n"
        f"  hts show ERCO {at}   # a forecast with intervals\n"
        f"  hts ui {at}   # the pipeline in Dagster\n"
        f"  hts run{real}   # real data from EIA"
    )
    say(f"\nOpen the report in a browser: {where.report.as_uri()}")
