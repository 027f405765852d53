"""Messages and progress, which go to standard error and share one console."""

from rich.console import Console

messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    messages.print(message)
