"""The webhooks."""

from itertools import chain

from trimtab import Denied, Review, mutating, on_resource, validating
from trimtab.eventing.admission.defaults import default_broker, default_policy, default_trigger, record_author
from trimtab.eventing.admission.validation import Faults, broker_faults, policy_faults, trigger_faults, unknown_fields
from trimtab.eventing.api.kinds import CLASS_ANNOTATION, Broker, BrokerSpec, Trigger, TriggerSpec
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.config.live import Configuration


@mutating(Broker)
async def complete_broker(review: Review[Broker]) -> None:
    broker, old = review.obj, review.old
    # A new label or annotation must not bring in defaults that were configured after the Broker was made.
    if old is None or old.spec != broker.spec or not broker.metadata.annotations.get(CLASS_ANNOTATION):
        default_broker(review.draft, review.namespace, review.cluster.use(Configuration).defaults.value)
    record_author(review.draft, review.old_json, review.user.username)


@mutating(Trigger)
async def complete_trigger(review: Review[Trigger]) -> None:
    default_trigger(review.draft, review.obj.namespace or review.namespace)
    record_author(review.draft, review.old_json, review.user.username)


@validating(Broker)
async def check_broker(review: Review[Broker]) -> None:
    configuration = review.cluster.use(Configuration)
    faults = broker_faults(review.obj, review.old, configuration.features.value, configuration.defaults.value)
    _deny(faults, unknown_fields(review.draft.get("spec", {}), BrokerSpec))


@validating(Trigger)
async def check_trigger(review: Review[Trigger]) -> None:
    faults = trigger_faults(review.obj, review.old, review.cluster.use(Configuration).features.value)
    _deny(faults, unknown_fields(review.draft.get("spec", {}), TriggerSpec))
    trigger, old, user = review.obj, review.old, review.user
    # Any edit of the spec counts, since a new subscriber would get the other namespace's events too.
    links = trigger.broker.namespace != trigger.namespace and (old is None or old.spec != trigger.spec)
    if links and not await review.cluster.access.allows(user, on_resource("knsubscribe", Broker.api, *trigger.broker)):
        raise Denied(f"spec.brokerRef: {user.username} lacks the right knsubscribe on the Broker {trigger.broker}")


@mutating(EventPolicy)
async def complete_policy(review: Review[EventPolicy]) -> None:
    default_policy(review.draft, review.obj.namespace or review.namespace)
    record_author(review.draft, review.old_json, review.user.username)


@validating(EventPolicy)
async def check_policy(review: Review[EventPolicy]) -> None:
    _deny(policy_faults(review.obj, review.old, review.cluster.use(Configuration).features.value))


def _deny(*faults: Faults) -> None:
    if found := list(chain(*faults)):
        raise Denied(*found)


WEBHOOKS = (complete_broker, complete_trigger, complete_policy, check_broker, check_trigger, check_policy)
