"""`hts sql`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out


def command(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `show tables` lists the tables.")],
    out: Out = None,
    home: options.Home = None,
) -> None:
    """Query the tables with DuckDB. It is safe while a run is writing.

    Example: `hts sql "select * from published_daily where series_id = 'ERCO'" --out peaks.csv`
    """
    from hts_pipeline.cli.output import check_out, emit
    from hts_pipeline.cli.pipeline_output import say_if_simulated
    from hts_pipeline.console import say
    from hts_pipeline.datasets import dataset_shape
    from hts_pipeline.home import Home
    from hts_pipeline.warehouse.query import query as run_query

    check_out(out)
    where = Home.at(home).existing()
    dataset = dataset_shape(where)
    rows = run_query(dataset.store, dataset.tables.all, query)
    say_if_simulated(where)
    if rows.is_empty() and not dataset.store.newest_day(dataset.tables.raw):
        say("This home holds no data yet. Name another --home, such as the demo's ~/.hts/demo.")
    emit(rows, out)
