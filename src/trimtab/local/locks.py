"""Taking turns with other runs of trimtab."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.local.progress import say


@contextmanager
def locked(path: Path, while_waiting: str) -> Iterator[None]:
    """Keeps other processes out of the block. The kernel frees the lock if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(while_waiting)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
