"""Keeps the secrets in addresses out of what is shown and logged."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_OPTION = re.compile(
    r"(?i)([?&][\w-]*(?:password|pwd|secret|token|odbc_connect)[\w-]*=)[^&\s]*"
)
_HTTP_LOGGERS = (
    *("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"),
    *("apprise", "urllib3.connectionpool"),
)


def without_passwords(text: str) -> str:
    return _SECRET_OPTION.sub(r"\1***", _USER_AND_PASSWORD.sub("***@", text))


@contextmanager
def filtering_http_logs(keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """These libraries log URLs, hosts and the headers of replies."""
    for name in _HTTP_LOGGERS:
        logging.getLogger(name).addFilter(keep)
    try:
        yield
    finally:
        for name in _HTTP_LOGGERS:
            logging.getLogger(name).removeFilter(keep)
