"""Keeps the password in a mirror's address out of what is shown."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")


def without_passwords(text: str) -> str:
    return _USER_AND_PASSWORD.sub("***@", text)
