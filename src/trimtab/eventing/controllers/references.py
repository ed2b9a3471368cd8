"""From a reference to an object of any kind, and from a destination to an address."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from trimtab import Context, Forbidden, Scope
from trimtab.eventing.api.duck import Address, Destination, Duck, DuckStatus, Reference
from trimtab.eventing.api.kinds import DeliveryStatus
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.controllers.steps import LOOK_AGAIN, Unmet, passed

D = TypeVar("D", bound=Duck)


class Unresolved(Exception):
    def __init__(self, message: str, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    def at(self, step: str, reason: str) -> Unmet:
        return Unmet(step, reason, str(self), retry_after=self.retry_after)


async def follow(ctx: Context[Any], shape: type[D], reference: Reference) -> tuple[type[D], D | None]:
    """The kind, found by discovery, and the object. The pass runs again when the object changes."""
    discovery, version = ctx.cluster.client.discovery, reference.api_version
    try:
        for each in (
            [version] if version else [f"{reference.group}/{v}" for v in await discovery.versions(reference.group)]
        ):
            if api := await discovery.find(each, reference.kind):
                kind = shape.served_as(api)
                return kind, await ctx.follow(kind, reference.name, reference.namespace or None, within=Scope())
    except Forbidden as error:
        raise Unresolved(f"{reference} cannot be read: {error}", LOOK_AGAIN) from None
    raise Unresolved(f"the API server has no kind {reference.kind} in {version or reference.group}", LOOK_AGAIN)


async def resolve(ctx: Context[Any], destination: Destination) -> Address:
    """Raises Unresolved."""
    base = await _address_of(ctx, destination.ref, bool(destination.ca_certs)) if destination.ref else Address()
    try:
        url = urljoin(base.url, destination.uri or "") if base.url else destination.uri or ""
        usable = urlsplit(url).hostname
    except ValueError:
        usable = None
    if not usable:
        raise Unresolved(f"the address of {destination.ref or 'the destination'} is not an absolute URL")
    return Address(
        url=url, ca_certs=destination.ca_certs or base.ca_certs, audience=destination.audience or base.audience
    )


async def resolve_dead_letter_sink(ctx: Context[Any], status: DeliveryStatus, sink: Destination | None) -> None:
    """The step DeadLetterSinkResolved."""
    try:
        status.set_dead_letter_sink(await resolve(ctx, sink) if sink else None)
    except Unresolved as error:
        status.set_dead_letter_sink(None)
        raise error.at("DeadLetterSinkResolved", "Unable to get the dead letter sink's URI") from None
    note = () if sink else ("DeadLetterSinkNotConfigured", "events that cannot be delivered have no sink to go to")
    passed(status, "DeadLetterSinkResolved", *note)


def chosen_address(status: DuckStatus, name: str = "") -> Address | None:
    if name and status.addresses:
        return next((address for address in status.addresses if address.name == name), None)
    return status.addresses[0] if status.addresses else status.address


async def _address_of(ctx: Context[Any], reference: Reference, secure: bool) -> Address:
    _, found = await follow(ctx, Duck, reference)
    if found is None:
        raise Unresolved(f"{reference} does not exist")
    if (reference.api_version, reference.kind) == ("v1", "Service"):
        return Address(url=ctx.use(Configuration).environment.service_url(found.name, found.namespace, secure))
    address = chosen_address(found.status, reference.address)
    if not (address and address.url):
        raise Unresolved(f"{reference} has no address {reference.address}".rstrip())
    return address
