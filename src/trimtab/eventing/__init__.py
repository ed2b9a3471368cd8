"""Knative's Broker, Trigger and sugar controllers, with delivery that loses nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab import Launch, Operator


def operator(launch: Launch) -> Operator:
    # Imported here, so that a command which needs only the types or the filters does not load a server.
    from trimtab.eventing.assembly import assemble

    return assemble(launch)
