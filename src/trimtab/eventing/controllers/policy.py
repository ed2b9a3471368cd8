"""Resolves an EventPolicy's senders to the subjects of their tokens."""

from trimtab import Context, Controller, Election, Key
from trimtab.eventing.api.duck import Duck, Reference
from trimtab.eventing.api.names import subject_of
from trimtab.eventing.api.policies import PARTLY_RESOLVED, EventPolicy
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import FEATURES
from trimtab.eventing.controllers.references import Unresolved, follow
from trimtab.eventing.controllers.steps import Unmet, passed, steps

REQUIRED = ("AuthenticationEnabled", "SubjectsResolved")


def policies(election: Election) -> Controller[EventPolicy]:
    controller = Controller(EventPolicy, election=election)
    controller.reconcile(reconcile)
    return controller


async def reconcile(policy: EventPolicy, ctx: Context[EventPolicy]) -> None:
    status = ctx.status
    with steps(status, REQUIRED):
        if not (await ctx.use(Configuration).features.read_in(ctx)).oidc:
            status.subjects = ()
            message = f"authentication-oidc is not enabled in {FEATURES}"
            raise Unmet("AuthenticationEnabled", "OIDCAuthenticationDisabled", message)
        passed(status, "AuthenticationEnabled")
        if fault := next(policy.spec.faults(), None):  # stored while no webhook was there to refuse it
            status.subjects = ()
            raise Unmet("SubjectsResolved", "SubjectsNotResolved", fault)
        # A sender that is missing does not lock out the others.
        subjects, failures = list[str](), []
        for sender in policy.spec.senders:
            try:
                subjects += await _subjects_of(sender.ref, ctx) if sender.ref else (sender.sub or "",)
            except Unresolved as error:
                failures.append(error)
        status.subjects = tuple(subjects)
        if failures:
            first = max(failures, key=lambda each: bool(each.retry_after))
            message = f"{first}, so {PARTLY_RESOLVED}"
            raise Unmet("SubjectsResolved", "SubjectsNotResolved", message, retry_after=first.retry_after)
        passed(status, "SubjectsResolved")


async def _subjects_of(reference: Reference, ctx: Context[EventPolicy]) -> tuple[str, ...]:
    _, found = await follow(ctx, Duck, reference)
    if found is None:
        raise Unresolved(f"{reference} does not exist")
    if not (found.status.auth and (accounts := found.status.auth.accounts)):
        raise Unresolved(f"{reference} names no service account in status.auth")
    return tuple(subject_of(Key(found.namespace, account)) for account in accounts)
