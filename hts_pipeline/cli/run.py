"""`hts run`."""

from hts_pipeline.cli import pipeline_options as options


def command(
    source: options.Source = None,
    models: options.Models = None,
    methods: options.Methods = None,
    horizon: options.Horizon = None,
    weather: options.Weather = None,
    home: options.Home = None,
) -> None:
    """Fetch, catch up, forecast from the newest complete day, and print tomorrow's peaks.

    This is one tick of the daily schedule. On an empty home it also fetches the history it needs.

    Example: `hts run > peaks.csv`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.launch import launch
    from hts_pipeline.settings import load_settings
    from hts_pipeline.stages.catch_up import days_due
    from hts_pipeline.summaries.latest import tomorrows_peaks
    from hts_pipeline.warehouse.store import Store

    where = Home.at(home)
    overrides = options.overrides(source, models, methods, horizon, weather)
    days = days_due(where, load_settings(where, **overrides))
    launch(where, days, live=True, **overrides)
    peaks = tomorrows_peaks(Store(where.tables), days.last)
    if peaks.is_empty():
        say("This forecast ends before tomorrow does, so it has no peaks. See `hts show US48`.")
    else:
        say(f"\nPeaks with 80% intervals, forecast from the end of {days.last} UTC.")
    emit_labelled(where, peaks)
