"""Where trimtab keeps things on this machine, and how it writes them."""

import os
from pathlib import Path


def _xdg_home(variable: str, default: str) -> Path:
    given = Path(os.environ.get(variable, ""))
    # The XDG specification says to ignore a relative path.
    return (given if given.is_absolute() else Path.home() / default) / "trimtab"


def cache_home() -> Path:
    return _xdg_home("XDG_CACHE_HOME", ".cache")


def state_home() -> Path:
    return _xdg_home("XDG_STATE_HOME", ".local/state")


def private_directory(path: Path) -> Path:
    """Creates `path` if need be, and closes it to other users."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


def write_private(path: Path, content: bytes) -> Path:
    """Replaces the file in one step. Only its owner may read it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return draft.replace(path)
