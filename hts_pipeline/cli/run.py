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
    It is safe to repeat, from cron for instance, and posts trouble to the `webhook_url` setting.

    Example: `hts run > peaks.csv`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.automation.tick import tick
    from hts_pipeline.summaries.latest import tomorrows_peaks
    from hts_pipeline.warehouse.store import Store

    where = Home.at(home)
    newest = tick(where, **options.overrides(source, models, methods, horizon, weather))
    peaks = tomorrows_peaks(Store(where.tables), newest)
    if peaks.is_empty():
        say("This forecast ends before tomorrow does, so it has no peaks. See `hts show US48`.")
    else:
        say(f"\nPeaks with 80% intervals, forecast from the end of {newest} UTC.")
    emit_labelled(where, peaks)
