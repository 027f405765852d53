"""`hts status`."""

from hts_pipeline.cli import pipeline_options as options


def command(home: options.Home = None) -> None:
    """Days held, gaps, freshness, series in trouble, and the last run.

    Example: `hts status --home ~/.hts/demo`
    """
    import polars as pl

    from hts_pipeline.cli.output import emit
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.instance import last_run
    from hts_pipeline.settings import load_settings
    from hts_pipeline.summaries.status import status_lines
    from hts_pipeline.warehouse.store import Store

    where = Home.at(home).existing()
    settings = load_settings(where)
    lines = [
        ("home", str(where.folder)),
        ("source", f"{settings.source} (simulated)" if settings.simulated else settings.source),
        *status_lines(Store(where.tables)),
        ("last run", last_run(where)),
    ]
    emit(pl.DataFrame(lines, schema=["item", "status"], orient="row"))
