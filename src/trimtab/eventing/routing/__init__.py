"""Which Triggers want an event. Pure: no I/O and no clock."""
