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
    For your own data it prints the total.
    It is safe to repeat, from cron for instance, and posts trouble to the `webhook_url` setting.

    Example: `hts run > peaks.csv`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.tick import tick
    from hts_pipeline.summaries import latest
    from hts_pipeline.summaries.adjustments import adjustment_notices

    where, overrides = Home.at(home), options.overrides(source, models, methods, horizon, weather)
    newest, dataset = tick(where, **overrides), open_dataset(where, **overrides)
    if not dataset.tables.daily:
        rows = latest.series_forecast(dataset, {"series_id": dataset.top}, newest)
        say(f"\nTotal {dataset.unit}, forecast from the {dataset.partitions.noun} of {newest}.")
        rows = rows.drop(latest.CHOICE)
    elif (rows := latest.tomorrows_peaks(dataset, newest)).is_empty():
        say("This forecast ends before tomorrow does, so it has no peaks. See `hts show US48`.")
    else:
        origin = dataset.partitions.end(newest)
        say(f"\nPeaks with 80% intervals, forecast from demand to {origin:%Y-%m-%d %H:%M} UTC.")
    for line in adjustment_notices(dataset, newest):
        say(line)
    emit_labelled(where, rows)
