"""How much of a backlog is in memory, whichever log holds the rest."""

MEMORY = 48 * 2**20
"""Stored bytes of the events in memory, shared by the backlogs that hold any."""
LEAST_SHARE = 128 * 2**10
WINDOW = 2048
"""Events of one backlog."""


def share_of_memory(holders: int) -> int:
    return max(LEAST_SHARE, MEMORY // (holders + 1))
