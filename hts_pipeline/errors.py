"""Failures that a user can act on. The CLI prints their message without a traceback."""


class HtsError(Exception):
    """A failure whose one-line message names its cause."""


class InputError(HtsError, ValueError):
    """A file, frame, option or setting is wrong."""


class TooLittleEvidenceError(InputError):
    """There are too few residuals, or too little history, for a reconciliation method."""


class SourceError(HtsError):
    """An upstream service failed, or sent something unusable."""


class DamageError(HtsError, OSError):
    """A file in a home is not as it was written."""

    def __init__(self, cause: str) -> None:
        remedy = " Run `hts repair` on this home."
        super().__init__(cause.removesuffix(remedy) + remedy)


class BucketError(HtsError, OSError):
    """The bucket of `tables_url` cannot be used now. Its tables may well be sound."""


class InterruptError(HtsError):
    """The user stopped a run."""


class NotPublishedError(HtsError):
    """The source does not hold the days asked for, or not yet."""


class PathsError(HtsError):
    """A published forecast's sample paths cannot be drawn again as they were."""
