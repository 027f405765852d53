"""What a supplied model is called, such as `sklearn.Ridge(alpha=2)`. A name is never run."""

import ast
import re
from typing import Any, NamedTuple

from hts_pipeline.errors import InputError

LIBRARIES = STATSFORECAST, SKLEARN = "statsforecast", "sklearn"
HOW_TO_NAME = "statsforecast.CLASS or sklearn.CLASS"
_PREFIX = rf"(?:{'|'.join(LIBRARIES)})\."


class Given(str):
    """The name of a model that was given as an object. It takes the object wherever it goes."""

    model: Any


class Call(NamedTuple):
    library: str
    class_name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        listed = ", ".join(f"{key}={value!r}" for key, value in sorted(self.arguments.items()))
        return f"{self.library}.{self.class_name}" + (f"({listed})" if listed else "")


def is_supplied(name: str) -> bool:
    """Whether `name` starts with one of the `LIBRARIES`."""
    return bool(re.match(_PREFIX, name.strip()))


def parse(name: str) -> Call:
    """The parts of a supplied model's `name`, whose arguments can only be literals."""
    try:
        node = ast.parse(name.strip(), mode="eval").body
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        path = re.fullmatch(r"(\w+)\.(?:\w+\.)?(\w+)", ast.unparse(call.func))
        if path and not call.args and all(given.arg for given in call.keywords):
            values = {str(given.arg): ast.literal_eval(given.value) for given in call.keywords}
            return Call(path[1], path[2], values)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise InputError(
        f"Cannot read the model {name[:100]!r}. Write it like sklearn.Ridge(alpha=2), with named "
        "arguments that are numbers, quoted text, True, False, None or lists of them."
    )


def split_models(text: str, separators: str = ",") -> list[str]:
    """The parts of `text` between `separators`, other than those among a model's arguments."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character in separators and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def split_level(spec: str) -> tuple[str, str]:
    """The level, which may be empty, and the model of a `spec` such as total=arima."""
    supplied = re.fullmatch(rf"(?:(.*?)=)??\s*({_PREFIX}.*)", spec, re.DOTALL)
    level, model = supplied.groups("") if supplied else spec.rpartition("=")[::2]
    return level.strip(), model.strip()
