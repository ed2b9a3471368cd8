"""The filter between somebody else's channel and a subscriber. The channel keeps the events and does the retrying."""

from aiohttp import web

from trimtab import Key
from trimtab.eventing.delivery.connection import Answer
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.lane import Lane
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.delivery.sender import Target
from trimtab.eventing.delivery.stamps import take_hops, with_hops
from trimtab.eventing.envelope import Envelope
from trimtab.kube.model import encode


async def relay(
    exchange: Exchange, trigger: Key, uid: str, leg: str, caller: str | None, event: Envelope
) -> web.Response:
    """`leg` is `reply` or `dls` for what a channel passes on through us, so that it goes under the Trigger's name."""
    lane, subscriber = _admit(exchange, trigger, uid, caller)
    if leg == "reply":
        await exchange.reply(lane.route, event)
        return web.Response(status=202)
    if (hops := take_hops(event)) is None:
        raise Refused(400, "the event did not come through a Broker")
    event.hops = hops
    if leg == "dls":
        if not (sink := lane.route.dead_letter_sink):
            raise Refused(503, f"the Trigger {trigger} has no dead letter sink now")
        answer = await lane.call_sink(sink, event)
        return web.Response(status=202) if answer.accepted else _failure(sink, answer)
    if not lane.route.filter.matches(event.attributes):
        return web.Response()
    answer = await lane.call(subscriber, event)
    if not answer.accepted:
        return _failure(subscriber, answer)
    lane.counts.delivered += 1
    if reply := lane.reply_in(answer, event):
        return web.Response(headers=with_hops(reply, hops).headers, body=reply.data)
    return web.Response(status=202)


def _admit(exchange: Exchange, trigger: Key, uid: str, caller: str | None) -> tuple[Lane, Target]:
    lane = exchange.lanes.get(uid)
    hub = exchange.hubs.get(lane.route.broker) if lane else None
    # For a Broker on our own log this would be a way around its address.
    if not (lane and lane.route.trigger == trigger and hub and hub.route and hub.route.channel):
        raise Refused(404, f"no channel serves the Trigger {trigger}")
    if refusal := exchange.halted or hub.route.refusal:
        raise Refused(503, refusal)
    if hub.route.senders:
        if caller is None:
            raise Refused(401, "a bearer token is needed")
        if not lane.route.subscription_subject:
            raise Refused(503, f"the Subscription of the Trigger {trigger} has no service account yet")
        if caller != lane.route.subscription_subject:
            raise Refused(403, f"only its Subscription may call the Trigger {trigger}")
    if not lane.route.subscriber:
        raise Refused(503, f"the Trigger {trigger} has no subscriber now")
    return lane, lane.route.subscriber


def _failure(target: Target, answer: Answer) -> web.Response:
    # Knative's channels unpack this body into a dead letter's extensions.
    body = encode({"errdestination": redacted(target.url), "errresponsebody": answer.body})
    wait = answer.headers().get("retry-after", "")
    headers = {"Retry-After": wait} if wait and wait.isprintable() else None
    return web.Response(status=answer.code or 500, body=body, headers=headers)
