"""What the operator tells `trimtab events`."""

from datetime import datetime

from trimtab import Model


class BacklogReport(Model, omit_defaults=False):
    namespace: str
    broker: str
    trigger: str
    owed: int
    owed_bytes: int
    parked: int
    parked_bytes: int
    delivered: int
    """Since the operator started."""
    last_error: str | None = None
    last_error_time: datetime | None = None
    shared: bool = False
    """Other replicas may deliver too, and `delivered` and the last error are those of the one that answered."""
