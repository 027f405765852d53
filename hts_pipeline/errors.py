"""Failures that a user can act on. The CLI prints their message without a traceback."""


class HtsError(Exception):
    """A failure whose one-line message names its cause."""


class InputError(HtsError, ValueError):
    """A file, frame, option or setting is wrong."""


class SourceError(HtsError):
    """An upstream service failed, or sent something unusable."""


class NotPublishedError(HtsError):
    """The source does not hold the days asked for, or not yet."""
