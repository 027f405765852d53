"""Plain words for the scores, models, methods and reasons that a page names."""

from collections.abc import Iterable, Mapping

from hts_pipeline.forecasting.registry import full_name

_MODELS = {
    "hourly_ensemble": "Regressions for each series, refined by neural networks that all share.",
    "mean_ensemble": "A mean of several models' forecasts, weighted by their past errors.",
    "pooled": "One model trained on all series, which share their seasons and effects.",
    "hourly_chronos": "A pretrained neural network, used as it comes, on all series together.",
    "general_chronos": "A pretrained neural network, used as it comes, on each series.",
    "hourly_structural": "A Bayesian model of level, seasons and the response to temperature.",
    "structural_rich": "A Bayesian model of level, seasons and covariates.",
    "structural_plain": "A simpler Bayesian model of level, seasons and covariates.",
    "hourly_ets": "Exponential smoothing: a level and seasons in which recent days count most.",
    "adjusted_ets": "Exponential smoothing: a level and trend in which recent values count most, "
    "with the seasons put back.",
    "theta": "A smoothed level plus half of the long-run trend, with the seasons put back.",
    "autoregression": "A regression on recent values and those of a cycle ago.",
    "auto_ets": "Exponential smoothing, in the form that fits each series best.",
    "hourly_arima": "A seasonal regression on recent values and errors.",
    "auto_arima": "A regression on recent values and errors, in the form that fits best.",
    "croston": "The usual size of a sale over the usual wait for one.",
    "previous_day": "Repeats the last known day.",
    "previous_season": "Repeats the last known season.",
    "naive": "Repeats the last value.",
    "outside_blend": "The first model, moved towards the outside forecast by that one's record.",
    "per_level": "The model that the settings name for each level.",
}
_METHODS = {
    "base": "Each series' own forecast, before anything makes them add up.",
    "bottom_up": "Adds up the forecasts of the lowest level.",
    "top_down": "Splits the total's forecast by the shares that the parts' forecasts have.",
    "top_down_avg_prop": "Splits the total's forecast by the parts' average past shares.",
    "top_down_prop_avg": "Splits the total's forecast by the parts' shares of the past total.",
    "middle_out": "Adds a middle level upwards, and splits it by its parts' forecasts.",
    "middle_out_avg_prop": "Adds a middle level upwards, and splits it by average past shares.",
    "middle_out_prop_avg": "Adds a middle level upwards, and splits it by shares of past totals.",
    "ols": "Moves all forecasts as little as possible, whatever their size.",
    "wls_struct": "Moves a forecast more, the more series it sums.",
    "wls_var": "Moves a forecast more, the larger its past errors were.",
    "mint_sample": "Moves forecasts by the size of their past errors and how those went together.",
    "mint_shrink": "Moves forecasts by the size of their past errors and, cautiously, how those "
    "went together.",
    "erm": "Learns from the past which mix of all the forecasts came closest.",
    "erm_ridge": "Learns which mix of all the forecasts came closest, staying near bottom_up.",
}
_REASONS = {
    "missing": "No value was reported.",
    "non_positive": "Zero or negative, which demand cannot be.",
    "absurd": "Many times higher or lower than this series usually is.",
    "operator_forecast": "A copy of the operator's forecast, and so no measurement.",
    "flat": "The same value hour after hour, as from a stuck meter.",
    "copied": "A copy of the day before.",
    "spike": "A brief leap away from the values around it.",
    "dip": "A brief fall far below the values around it.",
    "false_level": "A leap to a new level that nothing else bears out.",
    "unfinished": "The last period, and so low that it looks incomplete.",
    "outage": "Zero, in a series that is otherwise far from zero.",
    "marked_bad": "Someone marked it as bad.",
    "ambiguous": "It has no row, and nothing shows whether that means zero.",
}
_DRIVERS = {
    "calendar": "The weekday, the season and any holiday.",
    "recent level": "How far the newest values have run above or below typical ones.",
    "weather": "The weather expected, against that of a typical day.",
    "operator's view": "What the operators' own forecasts add.",
    "outside forecast": "What the forecast that someone supplied adds.",
    "other": "What is left, such as the effect of a floor at zero.",
}
_SCORES = {
    "MAE": "Mean absolute error: how far off a forecast was on average, in the data's unit.",
    "MAPE": "Mean absolute percentage error: how far off it was, as a share of each actual value.",
    "Relative MAE": "MAE over that of seasonal naive on the same values. Under 1 beats it.",
    "MASE": "MAE over the series' usual change from one season to the next, before the forecast "
    "was made. Lower is better. Seasonal naive need not score 1, since it is scored on other days.",
    "RMSSE": "The typical error, with large ones counting more, over the series' typical change "
    "from one season to the next in its whole history. Lower is better. Seasonal naive need not "
    "score 1, since it is scored only on the periods tested, and may look further ahead.",
    "Against base": "The change in error from the same model's base forecast. Minus is better.",
    "Lead": "How far ahead a forecast looks.",
    "Interval": "A range that should hold the outcome as often as it says, such as 94% of times.",
}


def explain_scores(
    scores: Iterable[str],
    season: str,
    models: Iterable[str],
    methods: Iterable[str],
    is_demand: bool = False,
) -> dict[str, str]:
    """The meaning of each of these `scores`, `models` and `methods`, by name.

    `season` is the length that the scores take a season to have, in words. `is_demand` settles
    which model a short name stands for.
    """
    naive = {"Seasonal naive": f"A yardstick that repeats the last known season, here {season}."}
    meanings = {name: _MODELS.get(full_name(name, is_demand)) for name in sorted(set(models))}
    known = {name: meaning for name, meaning in meanings.items() if meaning}
    return naive | _among(_SCORES, scores) | known | explain_methods(methods)


def explain_methods(methods: Iterable[str]) -> dict[str, str]:
    """The meaning of each of these reconciliation `methods`, by name."""
    return _among(_METHODS, methods)


def explain_reasons(reasons: Iterable[str]) -> dict[str, str]:
    """The meaning of each of these `reasons` for imputing a value, by name."""
    return _among(_REASONS, reasons)


def explain_drivers(drivers: Iterable[str]) -> dict[str, str]:
    """The meaning of each of these `drivers` of a forecast, by name. Covariates need none."""
    return _among(_DRIVERS, drivers)


def _among(meanings: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    used = set(names)
    return {name: meaning for name, meaning in meanings.items() if name in used}
