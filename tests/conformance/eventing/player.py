"""Plays the steps of one case in a namespace of its own."""

import asyncio
import json
from contextlib import suppress
from urllib.parse import urljoin

import aiohttp

from tests.conformance.eventing.matching import require, require_conditions
from tests.conformance.eventing.subscribers import encode, payload
from trimtab import AlreadyExists, ApiError, NotFound
from trimtab.testing import eventually

QUIET_SECONDS = 1.0
"""How long an expectation must stay true before "and nothing more" is believed."""


class Player:
    """The step `verb: argument` calls the method `step_verb(argument)`."""

    def __init__(self, stage, namespace):
        self.stage = stage
        self.namespace = namespace
        self.sink = f"{stage.subscribers.url}/{namespace}"

    async def play(self, steps):
        text = json.dumps(steps)
        for name, value in {"$SINK": self.sink, "$NS": self.namespace, "$CLOSED": self.stage.closed_url}.items():
            text = text.replace(name, value)
        for number, step in enumerate(json.loads(text), 1):
            (verb, argument), *options = step.items()
            try:
                await getattr(self, f"step_{verb}")(argument, **dict(options))
            except (AssertionError, ApiError, aiohttp.ClientError, TimeoutError) as error:
                raise AssertionError(f"step {number} ({verb}): {error or type(error).__name__}") from error

    def inbox(self, name):
        return self.stage.subscribers.inboxes[self.namespace, name]

    async def call(self, method, target, body=None):
        kind, name = target.split("/")
        return await self.stage.call(method, kind, self.namespace, f"/{name}", body)

    async def address(self, broker="default"):
        url = (await self.call("GET", f"Broker/{broker}")).get("status", {}).get("address", {}).get("url")
        assert url, f"Broker/{broker} has no address"
        return url

    async def token(self, account, audience):
        """Of the service account `[NAMESPACE/]NAME`, which is made if it is missing."""
        namespace, name = account.split("/") if "/" in account else (self.namespace, account)
        with suppress(AlreadyExists):
            await self.stage.create("ServiceAccount", namespace, name, {})
        request = {"spec": {"audiences": [audience] if audience else []}}
        return (await self.stage.call("POST", "ServiceAccount", namespace, f"/{name}/token", request))["status"][
            "token"
        ]

    async def step_brokers(self, specs, wait=True):
        await self._create_all("Broker", specs, wait)

    async def step_triggers(self, specs, wait=True):
        usual = {name: {"broker": "default", "subscriber": {"uri": f"{self.sink}/{name}"}} for name in specs}
        await self._create_all("Trigger", {name: usual[name] | specs[name] for name in specs}, wait)

    async def step_create(self, target, **body):
        kind, name = target.split("/")
        await self.stage.create(kind, self.namespace, name, body)

    async def step_patch(self, target, **body):
        await self.call("PATCH", target, body)

    async def step_delete(self, target):
        await self.call("DELETE", target)

    async def step_refused(self, steps):
        for step in steps:
            (verb, argument), *options = step.items()
            no_wait = {"wait": False} if verb in ("brokers", "triggers") else {}
            try:
                await getattr(self, f"step_{verb}")(argument, **dict(options), **no_wait)
            except ApiError as refusal:
                if refusal.code not in (400, 403, 422):
                    raise
            else:
                raise AssertionError(f"accepted {step}")

    async def step_ready(self, targets):
        for target in targets:
            await self.step_expect(target, conditions={"Ready": True})
        await asyncio.sleep(self.stage.settling_seconds)

    async def step_expect(self, target, conditions=None, stays=0, **fields):
        async def probe():
            found = await self.call("GET", target)
            if conditions:
                require_conditions(conditions, found, target)
            require(fields, found, target)

        await self._hold(probe, stays)

    async def step_absent(self, target):
        async def probe():
            try:
                await self.call("GET", target)
            except NotFound:
                return
            raise AssertionError(f"{target} exists")

        await self._hold(probe, 2 * QUIET_SECONDS)

    async def step_sleep(self, seconds):
        await asyncio.sleep(seconds)

    async def step_answer(self, answers):
        for name, sequence in answers.items():
            self.inbox(name).answers = sequence

    async def step_send(self, events, to="default", status=r"~2\d\d", account=None, audience=None):
        audience = audience or f"eventing.knative.dev/broker/{self.namespace}/{to}"
        proof = {"Authorization": f"Bearer {await self.token(account, audience)}"} if account else {}
        for event in events:
            headers, body = encode(event)
            await self._request(
                "POST", await self.address(to), headers | proof, body, {"status": status}, event.get("id")
            )

    async def step_request(self, method, answered, path="", **content):
        message = encode(content["event"]) if "event" in content else (content.get("headers", {}), payload(content))
        await self._request(method, urljoin(await self.address(), path), *message, answered, method)

    async def step_received(self, expectations, stays=QUIET_SECONDS):
        async def probe():
            for name, expected in expectations.items():
                self.inbox(name).require(expected, name)

        await self._hold(probe, stays)

    async def _create_all(self, kind, specs, wait):
        for name, spec in specs.items():
            fields = {field: value for field, value in spec.items() if field != "metadata"}
            await self.stage.create(kind, self.namespace, name, {"metadata": spec.get("metadata", {}), "spec": fields})
        if wait:
            await self.step_ready([f"{kind}/{name}" for name in specs])

    async def _hold(self, probe, seconds):
        await eventually(probe, equals=None, timeout=self.stage.patience)
        if seconds:
            await asyncio.sleep(seconds)
            await probe()

    async def _request(self, method, url, headers, body, expected, label):
        sending = self.stage.http.request(method, url, headers=headers, data=body, skip_auto_headers=["Content-Type"])
        async with sending as response:
            require(expected, {"status": response.status, "headers": response.headers}, str(label))
