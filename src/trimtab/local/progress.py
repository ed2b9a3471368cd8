"""Telling the user what is taking time."""

import sys


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
