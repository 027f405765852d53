"""What a plan means for one bottom series at one origin."""

from typing import NamedTuple

Keys = tuple[str | None, ...]


class LifeCycle(NamedTuple):
    """Plain values, so that a published forecast can keep them.

    Attributes:
        launch, end: The first and the last step on sale, if the plan has them.
        is_new: Whether it has no past to be forecast from.
        like: The running series that a new one follows. Without any, it follows its siblings.
        size: Its mean value, where that is known from a like series that has ended.
        scale: A factor on whatever it follows.
    """

    keys: Keys
    launch: int | None = None
    end: int | None = None
    is_new: bool = False
    like: tuple[Keys, ...] = ()
    size: float | None = None
    scale: float = 1.0
