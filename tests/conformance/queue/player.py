"""Plays one scenario."""

import asyncio
import json
import re
import time

from tests.conformance.queue.cluster import is_rejected
from tests.conformance.queue.conditions import timestamp
from tests.conformance.queue.explained import unexplained
from tests.conformance.queue.kinds import ALWAYS_OBSERVED, KINDS, manifest, url, url_of
from tests.conformance.queue.scenario import after, expand
from tests.conformance.queue.stand_ins import finish, remove, tend_workloads
from tests.conformance.queue.views import dependable, differences, view
from trimtab.kube.errors import KubeError

VERBS = ("create", "patch", "status", "finish", "check", "delete", "restart")
# The one under way, one for Kueue to wake its parked Workloads, and one for it to try them.
QUIET_BEATS = 3


class Mismatch(AssertionError):
    pass


class Player:
    """`prefix` takes the place of `$`, and keeps this scenario's objects apart from those of others."""

    def __init__(self, scenario, prefix, cluster, subject, patience, pulse=None):
        self._scenario, self._prefix, self._cluster, self._subject = scenario, prefix, cluster, subject
        self._patience, self._pulse = patience, pulse
        self._namespace = f"{prefix}ns"
        self._created = set()

    async def play(self, record):
        await self._act({"create": "Namespace/$ns"})
        state = {}
        for number, step in enumerate(self._scenario.steps, 1):
            try:
                for action in step.get("do", []):
                    await self._act(action)
                state = await (self._record(step, state) if record else self._verify(step, state))
            except Mismatch as error:
                raise Mismatch(f"step {number}: {error}") from None
        if not record and (found := unexplained(self._cluster, self._prefix, self._scenario.config)):
            raise Mismatch("`trimtab why` finds no reason for what is still pending:\n" + "\n".join(found))

    async def clean_up(self):
        """Workloads go last, since a job that is still there would be given another."""
        for kind in [*sorted(KINDS.keys() - {"Namespace", "Workload"}), "Workload"]:
            for obj in self._cluster.owned(kind, self._prefix):
                await remove(self._cluster, kind, obj)

    async def _record(self, step, before):
        state = await self._settle(None, 3 + step.get("wait", 0), self._patience)
        step["expect"] = {key: state.get(key) for key in state | before if state.get(key) != before.get(key)}
        return state

    async def _verify(self, step, before):
        if "expect" not in step:
            raise Mismatch("no answer has been recorded")
        expected = after(before, step)
        lasting = 0.4 if step["expect"] and step is not self._scenario.steps[-1] else 1.3
        return await self._settle(expected, lasting, self._patience + step.get("wait", 0))

    async def _settle(self, expected, lasting, timeout):
        """Waits for a state (the expected one, if given) that is `lasting` that long, and into a new second.

        The latter keeps the timestamps of one step apart from those of the next.
        """
        deadline, state, since, beats = time.time() + timeout + lasting, None, 0.0, 0
        while True:
            await tend_workloads(self._cluster, self._prefix, self._created)
            if (seen := self._observe()) != state:
                state, since, beats = seen, time.time(), self._pulse and self._pulse.beats
            if expected in (None, seen):
                kept_up = not self._pulse or self._pulse.beats >= beats + QUIET_BEATS
                if kept_up and time.time() > max(since + lasting, int(since) + 1.02):
                    return seen
                if time.time() > deadline + lasting + 1:
                    raise Mismatch("the state keeps changing")
            elif time.time() > deadline:
                raise Mismatch("\n".join(differences(expected, seen)))
            await asyncio.sleep(0.1)

    def _observe(self):
        state = {}
        for kind in ALWAYS_OBSERVED + self._scenario.content.get("observe", []):
            objects = self._cluster.owned(kind, self._prefix)
            for obj in sorted(objects, key=lambda obj: obj["metadata"]["creationTimestamp"]):
                namespace = obj["metadata"].get("namespace")
                key = "/".join(filter(None, [kind, namespace != self._namespace and namespace, self._short_name(obj)]))
                while key in state:
                    key += "+"
                state[key] = view(kind, obj)
        if self._scenario.generated:
            state = dependable(state)
        return json.loads(json.dumps(state).replace(self._prefix, "$"))

    def _short_name(self, obj):
        name = obj["metadata"]["name"]
        return name if obj["metadata"]["uid"] in self._created else re.sub("-[0-9a-f]{5}$", "", name)

    def _locate(self, reference):
        kind, *given, name = reference.split("/")
        namespace = given[0] if given else self._namespace
        for workload in self._cluster.owned(kind, namespace) if kind == "Workload" else []:
            if self._short_name(workload) == name:
                return kind, namespace, workload["metadata"]["name"]
        return kind, namespace, name

    async def _act(self, action):
        body = expand(json.loads(json.dumps(action).replace("$now", timestamp()).replace("$", self._prefix)))
        verb = next(key for key in body if key in VERBS)
        target, must_fail = body.pop(verb), body.pop("rejected", False)
        try:
            if not must_fail:
                await self._send(verb, target, body)
            elif not await is_rejected(self._send(verb, target, body)):
                raise Mismatch("expected a rejection, actual accepted")
        except (AssertionError, KubeError) as error:
            raise Mismatch(f"{verb} {action[verb]}: {error}") from None

    async def _send(self, verb, target, body):
        if verb == "restart":
            await self._subject.stop()
            await self._subject.start()
            return
        kind, namespace, name = self._locate(target)
        path = url(kind, namespace, name)
        match verb:
            case "create":
                await self._create(kind, namespace, name, body)
            case "patch":
                await self._cluster.call("PATCH", path, body)
            case "status":
                await self._cluster.call("PATCH", f"{path}/status", {"status": body})
            case "finish":
                await self._cluster.edit_status(path, lambda status: finish(kind, status, body.get("failed", False)))
            case "check":
                await self._cluster.edit_status(path, lambda status: _update_check(status, body))
            case "delete":
                await self._cluster.delete(path)

    async def _create(self, kind, namespace, name, body):
        metadata = body.setdefault("metadata", {})
        metadata["name"] = name
        if reference := body.pop("owner", None):
            owner = await self._cluster.call("GET", url(*self._locate(reference)))
            identity = {field: owner["metadata"][field] for field in ("name", "uid")}
            metadata["ownerReferences"] = [manifest(owner["kind"], {**identity, "controller": True})]
        made = await self._cluster.call("POST", url(kind, namespace) + "?fieldValidation=Strict", manifest(kind, body))
        self._created.add(made["metadata"]["uid"])
        if kind == "Node":  # the API server taints every new node as not ready
            await self._cluster.call(
                "PATCH", url_of(kind, made), {"spec": {"taints": body.get("spec", {}).get("taints")}}
            )


def _update_check(status, change):
    for check in status.get("admissionChecks", []):
        if check["name"] == change["name"]:
            check.update(change, lastTransitionTime=timestamp())
