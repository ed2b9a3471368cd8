"""How much the data plane takes on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields

from trimtab import Quantity, UsageError


@dataclass(frozen=True, slots=True)
class Limits:
    """All but the size of an event hold for each Trigger on its own."""

    event_bytes: int = 8 * 2**20
    backlog_events: int = 2_000_000
    backlog_bytes: int = 4 * 2**30
    parked_bytes: int = 256 * 2**20
    parked_seconds: int = 7 * 86400
    concurrency: int = 64

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Limits:
        """`TRIMTAB_EVENTING_BACKLOG_BYTES=10Gi` sets `backlog_bytes`, and so on."""
        given = {}
        for field in fields(cls):
            variable = f"TRIMTAB_EVENTING_{field.name.upper()}"
            if text := environment.get(variable):
                try:
                    given[field.name] = Quantity(text).units
                except ValueError as error:
                    raise UsageError(f"{variable}: {error}") from None
                if given[field.name] < 1:
                    raise UsageError(f"{variable} must be at least 1")
        return cls(**given)
