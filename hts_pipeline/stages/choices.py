"""What the settings say about the models, worked out without loading any."""

from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.settings import NO_WEATHER, Settings
from hts_pipeline.stages.keys import digest

PER_LEVEL = "per_level"


def fitted_models(settings: Settings) -> list[str]:
    """Most trusted first."""
    named = {*settings.models, *(level.model for level in settings.levels.values())}
    return [name for name in MODELS if name in named]


def level_models(settings: Settings) -> dict[str, str]:
    """Each level's model, if the settings choose one for any level."""
    chosen: dict[str, str] = {
        name: level.model for name, level in settings.levels.items() if level.model
    }
    default = next(name for name in MODELS if name in settings.models)
    return {level: chosen.get(level, default) for level in LEVELS} if chosen else {}


def model_names(settings: Settings) -> list[str]:
    """The values of the `model` column, most trusted first."""
    return [*([PER_LEVEL] if level_models(settings) else []), *fitted_models(settings)]


def takes_weather(settings: Settings, model: str) -> bool:
    uses = any(MODELS[name].uses_covariates for name in _behind(settings, model))
    return uses and settings.weather != NO_WEATHER


def settings_key(settings: Settings, model: str | None) -> int:
    """A digest of the settings behind a model's forecasts, or with None the published ones."""
    if model is None:
        keys = (settings_key(settings, name) for name in model_names(settings))
        return digest(settings.methods, *keys, release="")
    weather = (settings.weather, sorted(settings.levels.items()))
    # Defaults add nothing, so a new option does not outdate the forecasts that are stored.
    options = filter(None, map(settings.model_options.get, _behind(settings, model)))
    return digest(
        level_models(settings) if model == PER_LEVEL else model,
        settings.horizon,
        sorted(settings.placements.items()),
        weather if takes_weather(settings, model) else None,
        *options,
        *([] if settings.guard else ["unguarded"]),
        release="",
    )


def _behind(settings: Settings, model: str) -> list[str]:
    return list(level_models(settings).values()) if model == PER_LEVEL else [model]
