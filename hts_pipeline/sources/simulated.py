"""The marker file by which a folder says that its data is simulated."""

from pathlib import Path

SIMULATED_MARKER = "SIMULATED.txt"


def mark_simulated(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SIMULATED_MARKER).write_text("These files are simulated. They are not real data.\n")


def is_marked_simulated(source: str) -> bool:
    """Whether the source is a marked folder, or a file in one."""
    if "://" in source:
        return False
    path = Path(source)
    return ((path.parent if path.is_file() else path) / SIMULATED_MARKER).exists()
