"""Events as a case writes them, and subscribers that note what they get and answer as they are told."""

import asyncio
import base64
import itertools
import json
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import web

from tests.conformance.eventing.matching import fits, require
from trimtab import listening

STRUCTURED = "application/cloudevents+json"


def payload(source):
    if "json" in source:
        return json.dumps(source["json"]).encode()
    data = bytes.fromhex(source["hex"]) if "hex" in source else source.get("text", "").encode()
    return bytes(data * source.get("repeat", 1))


def encode(event):
    """The headers and body of an event as a case writes it."""
    options = {"json", "text", "hex", "repeat", "headers", "structured"}
    attributes = {"specversion": "1.0", "source": "/check", "type": "check.event"}
    attributes |= {key: value for key, value in event.items() if key not in options}
    attributes = {key: value for key, value in attributes.items() if value is not None}
    headers = dict(event.get("headers", {}))
    if event.get("structured"):
        return {"Content-Type": STRUCTURED} | headers, json.dumps(attributes).encode()
    if "json" in event:
        attributes.setdefault("datacontenttype", "application/json")
    for key, value in attributes.items():
        headers["Content-Type" if key == "datacontenttype" else f"ce-{key}"] = str(value)
    return headers, payload(event)


def claims_in(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


@dataclass(frozen=True)
class Delivery:
    """One request to a subscriber, reduced to what is the same in either content mode."""

    at: float
    view: dict
    data: bytes

    @classmethod
    def read(cls, request, body):
        headers = {key.lower(): value for key, value in request.headers.items()}
        structured = request.content_type == STRUCTURED
        if structured:
            view = json.loads(body)
            if "data_base64" in view:
                body = base64.b64decode(view.pop("data_base64"))
            elif "data" not in view:
                body = b""
            elif "json" in view.get("datacontenttype", "json"):
                body = json.dumps(view.pop("data")).encode()
            else:
                body = str(view.pop("data")).encode()
            view = {key: value if isinstance(value, str) else json.dumps(value) for key, value in view.items()}
        else:
            view = {key[3:]: unquote(value) for key, value in headers.items() if key.startswith("ce-")}
            view["datacontenttype"] = headers.get("content-type")
        view |= {"headers": headers, "structured": structured, "method": request.method, "path": request.path_qs}
        if headers.get("authorization", "").startswith("Bearer "):
            view["token"] = claims_in(headers["authorization"])
        return cls(time.monotonic(), view, body)

    def require(self, expected, where):
        special = {"json", "text", "hex", "repeat", "times", "gaps"}
        require({key: value for key, value in expected.items() if key not in special}, self.view, where)
        if "json" in expected:
            if json.loads(self.data or b"null") != expected["json"]:
                raise AssertionError(f"{where}: expected the data {expected['json']!r:.200}, got {self.data!r:.200}")
        elif "text" in expected or "hex" in expected:
            require(payload(expected), self.data, f"{where}.data")


@dataclass
class Inbox:
    """A subscriber. It gives the nth attempt at an event the nth answer; the last one repeats."""

    answers: list = field(default_factory=lambda: [202])
    deliveries: list[Delivery] = field(default_factory=list)

    async def receive(self, request):
        delivery = Delivery.read(request, await request.content.read())
        attempt = sum(earlier.view.get("id") == delivery.view.get("id") for earlier in self.deliveries)
        self.deliveries.append(delivery)
        answer = self.answers[min(attempt, len(self.answers) - 1)]
        if isinstance(answer, int):
            return web.Response(status=answer)
        await asyncio.sleep(answer.get("delay", 0))
        if answer.get("hang_up") and request.transport:
            request.transport.abort()
        headers, body = answer.get("headers", {}), payload(answer)
        if "reply" in answer:
            headers, body = encode({"id": f"reply-{len(self.deliveries)}"} | answer["reply"])
        return web.Response(status=answer.get("status", 200), headers=headers, body=body or None)

    def require(self, expectations, where):
        unclaimed = self.deliveries
        for entry in expectations:
            expected = entry if isinstance(entry, dict) else {"id": entry}
            claimed = [delivery for delivery in unclaimed if fits(expected["id"], delivery.view.get("id"))]
            unclaimed = [delivery for delivery in unclaimed if not fits(expected["id"], delivery.view.get("id"))]
            label, times = f"{where}[{expected['id']}]", expected.get("times", 1)
            least, most = times if isinstance(times, list) else (times, times)
            if not least <= len(claimed) <= most:
                raise AssertionError(f"{label}: expected {times} deliveries, got {len(claimed)}")
            for delivery in claimed:
                delivery.require(expected, label)
            gaps = [round(later.at - earlier.at, 2) for earlier, later in itertools.pairwise(claimed)]
            if not all(low <= gap <= high for gap, (low, high) in zip(gaps, expected.get("gaps", []), strict=False)):
                raise AssertionError(f"{label}: expected pauses within {expected['gaps']}, got {gaps}")
        if unclaimed:
            raise AssertionError(
                f"{where}: did not expect {[delivery.view.get('id') for delivery in unclaimed]!s:.200}"
            )


class Subscribers:
    """Serves the inbox NAME of a case at /NAMESPACE/NAME and below."""

    def __init__(self):
        self.inboxes = defaultdict(Inbox)

    @asynccontextmanager
    async def serving(self):
        async def route(request):
            return await self.inboxes[tuple(request.path.split("/")[1:3])].receive(request)

        async with listening("subscribers", route, "127.0.0.1", 0, handler_cancellation=True) as port:
            self.url = f"http://127.0.0.1:{port}"
            yield self
