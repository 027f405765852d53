"""The objects behind supplied models. A name can only build a class from one of two lists."""

import inspect
from collections.abc import Collection
from difflib import get_close_matches
from functools import cache
from itertools import count
from typing import Any

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.supplied.names import SKLEARN, STATSFORECAST, Given, parse


def name_of(model: Any, taken: Collection[str]) -> Given:
    """A name that is not `taken`, for a `model` of statsforecast or a scikit-learn regressor."""
    if isinstance(model, type):
        raise InputError(f"Give a model, such as {model.__name__}(), and not its class.")
    if _is_forecaster(model):
        base = f"{STATSFORECAST}.{getattr(model, 'alias', type(model).__name__)}"
    elif _is_regressor(model):
        base = f"{SKLEARN}.{type(model).__name__}"
    else:
        raise InputError(
            f"A {type(model).__name__} is neither a model of statsforecast nor a scikit-learn "
            "regressor."
        )
    names = (base if number == 1 else f"{base}_{number}" for number in count(1))
    name = Given(next(name for name in names if name not in taken))
    name.model = model
    return name


def build(name: str, season: int) -> Any:
    """The unfitted model of a `name`. A class that takes a season's length defaults to `season`."""
    if isinstance(name, Given):
        return name.model
    library, class_name, arguments = parse(name)
    classes = _classes(library)
    if class_name not in classes:
        near = get_close_matches(class_name, classes, 3, cutoff=0.4)
        raise InputError(
            f"{library} has no {'regressor' if library == SKLEARN else 'model'} {class_name!r}."
            + (f" The nearest are {', '.join(near)}." if near else "")
        )
    if "season_length" in inspect.signature(classes[class_name]).parameters:
        arguments = {"season_length": season} | arguments
    try:
        return classes[class_name](**arguments)
    except Exception as error:  # statsforecast raises anything, the bare Exception included.
        raise refusal(name, error) from None


def refusal(name: str, error: Exception) -> InputError:
    """The `error` that the model of this `name` raised, in one line."""
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return InputError(f"Cannot use the model {name}: {cause}")


@cache
def _classes(library: str) -> dict[str, type]:
    if library == SKLEARN:
        from sklearn.utils import all_estimators

        return dict(all_estimators("regressor"))
    from statsforecast import models

    found = inspect.getmembers(models, inspect.isclass)
    return {name: kind for name, kind in found if _is_forecaster(kind)}


def _is_forecaster(model: Any) -> bool:
    return all(hasattr(model, method) for method in ("fit", "predict", "forecast"))


def _is_regressor(model: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(model, "__sklearn_tags__") and is_regressor(model)
