"""The filter between somebody else's channel and a subscriber. The channel keeps the events and does the retrying."""

from aiohttp import web

from trimtab import Key
from trimtab.eventing.delivery.exchange import Exchange
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.delivery.stamps import take_hops, with_hops
from trimtab.eventing.envelope import Envelope
from trimtab.kube.model import encode


async def relay(exchange: Exchange, trigger: Key, uid: str, event: Envelope) -> web.Response:
    lane = exchange.lanes.get(uid)
    hub = exchange.hubs.get(lane.route.broker) if lane else None
    # For a Broker on our own log this would be a way around its address.
    if not (lane and lane.route.trigger == trigger and hub and hub.route and hub.route.channel):
        raise Refused(404, f"no channel serves the Trigger {trigger}")
    subscriber = lane.route.subscriber
    if (refusal := exchange.halted or hub.route.refusal) or not subscriber:
        raise Refused(503, refusal or f"the Trigger {trigger} has no subscriber now")
    if (hops := take_hops(event)) is None:
        raise Refused(400, "the event did not come through a Broker")
    event.hops = hops
    if not lane.route.filter.matches(event.attributes):
        return web.Response()
    answer = await lane.call(subscriber, event)
    if not answer.accepted:
        # Knative's channels unpack this body into a dead letter's extensions.
        body = encode({"errdestination": redacted(subscriber.url), "errresponsebody": answer.body})
        wait = answer.headers().get("retry-after", "")
        headers = {"Retry-After": wait} if wait and wait.isprintable() else None
        return web.Response(status=answer.code or 500, body=body, headers=headers)
    lane.counts.delivered += 1
    if reply := lane.reply_in(answer, event):
        return web.Response(headers=with_hops(reply, hops).headers, body=reply.data)
    return web.Response(status=202)
