"""One `trimtab run eventing` on a cluster with none of Knative's config maps, and what users do with it."""

import asyncio
import json
import os
import re
import subprocess
import sys

import pytest
import pytest_asyncio
from aiohttp import web

from tests.conformance.eventing.stage import SYSTEM_NAMESPACE, Stage, free_form_crd
from tests.conformance.eventing.subscribers import encode
from trimtab import Client, Key, listening, load_credentials
from trimtab.eventing.access import HEADER, proof
from trimtab.eventing.why import why_trigger
from trimtab.testing import consistently, eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

INJECTION = "eventing.knative.dev/injection"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stage(start_module_plane):
    async with Stage(start_module_plane(audit=True)) as stage:
        stage.plane.apply(*map(free_form_crd, ("Depot", "Subscription")))
        await stage.start(POD_NAME="eventing-0", METRICS_DOMAIN="example/domain", CONFIG_LOGGING_NAME="logs")
        yield stage


@pytest_asyncio.fixture(loop_scope="module")
async def case(stage):
    """A namespace with a Broker that does not retry, and the Trigger `a`."""
    player = await stage.player()
    await player.play([{"brokers": {"default": {"delivery": {"retry": 0}}}}, {"triggers": {"a": {}}}])
    return player


async def reasons(stage, namespace):
    return [event["reason"] for event in (await stage.call("GET", "Event", namespace))["items"]]


async def announced(stage, namespace, reason):
    async def probe():
        return reason in await reasons(stage, namespace)

    await eventually(probe)


async def start_command(case, *arguments, kubeconfig=None):
    command = [sys.executable, "-m", "trimtab", "events", *arguments, "-n", case.namespace]
    env = os.environ | {"KUBECONFIG": str(kubeconfig or case.stage.plane.kubeconfig)}
    return await asyncio.create_subprocess_exec(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


async def command(case, *arguments, fails=False, **options):
    process = await start_command(case, *arguments, **options)
    output, errors = await process.communicate()
    assert bool(process.returncode) == fails, errors
    return (errors if fails else output).decode()


async def test_without_config_sugar_the_older_marks_decide_and_a_new_selector_applies_at_once(stage):
    marked, plain = await stage.player(labels={INJECTION: "enabled"}), await stage.player(labels={"team": "a"})
    await marked.step_ready(["Broker/default"])
    by_trigger = await stage.player()
    await by_trigger.step_triggers({"a": {"metadata": {"annotations": {INJECTION: "enabled"}}}})
    assert (await stage.call("GET", "Broker", plain.namespace))["items"] == []

    await stage.configure("config-sugar", {"namespace-selector": "matchLabels: {team: a}"})
    await plain.step_ready(["Broker/default"])
    await marked.step_delete("Broker/default")
    await announced(stage, "default", "InjectionIgnored")

    await stage.configure("config-sugar", {"namespace-selector": "matchLabel: {team: b}"})
    await announced(stage, SYSTEM_NAMESPACE, "InvalidConfiguration")
    await plain.step_delete("Broker/default")
    await plain.step_ready(["Broker/default"])
    assert (await stage.call("GET", "Broker", marked.namespace))["items"] == []


async def test_an_unclear_protection_stops_all_events_until_it_is_put_right(stage, case):
    await case.play([{"answer": {"a": [400, 202]}}, {"send": [{"id": "before"}]}])
    await announced(stage, case.namespace, "EventsParked")
    await stage.configure("config-features", {"authentication-oidc": "enabeld"})
    try:
        await case.step_expect("Trigger/a", conditions={"Ready": "False InvalidConfiguration"})
        await case.step_send([{"id": "during"}], status=503)
        await command(case, "replay")
        await case.step_received({"a": ["before"]}, stays=0.3)
    finally:
        await stage.configure("config-features", {"authentication-oidc": "disabled"})
    await case.step_ready(["Trigger/a"])
    await case.step_received({"a": [{"id": "before", "times": 2}]}, stays=0)


async def test_a_kind_that_is_installed_later_resolves(stage, case):
    ref = {"apiVersion": "check.example/v1", "kind": "Mailbox", "name": "box"}
    await case.step_triggers({"b": {"subscriber": {"ref": ref}}}, wait=False)
    await case.step_expect("Trigger/b", conditions={"SubscriberResolved": False})
    await asyncio.to_thread(stage.plane.apply, free_form_crd("Mailbox"))
    await case.step_create("Mailbox/box", status={"address": {"url": f"{case.sink}/b"}})
    await case.step_ready(["Trigger/b"])


async def test_a_trigger_costs_one_write_and_the_environment_is_honoured(stage, case):
    def writes():
        targets = (record.get("objectRef", {}) for record in stage.plane.audited_writes())
        return [each["resource"] for each in targets if each.get("namespace") == case.namespace]

    await eventually(writes, equals=["brokers", "triggers"])
    await case.step_patch("Trigger/a", metadata={"labels": {"touched": "yes"}})
    await consistently(writes, equals=["brokers", "triggers"], seconds=0.3)

    lease = "mt-broker-controller.knative.dev.eventing.pkg.reconciler.broker.trigger.reconciler.00-of-01"
    held = await stage.driver.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/leases/{lease}")
    assert held["spec"]["holderIdentity"] == "eventing-0"
    async with stage.http.get(re.search(r'"url":"([^"]+)","paths"', stage.process.output())[1] + "/metrics") as page:
        metrics = await page.text()
    assert 'trimtab_eventing_info{domain="example/domain",pod="eventing-0"}' in metrics
    assert f'backlog_events{{broker="default",namespace="{case.namespace}",state="owed",trigger="a"}} 0' in metrics
    await stage.configure("logs", {"loglevel.mt-broker-controller": "loud"})
    await eventually(lambda: "'loud' is not a log level" in stage.process.output())


async def test_a_deleted_triggers_backlog_is_dropped_and_logged(stage, case):
    await case.play([{"answer": {"a": [400]}}, {"send": [{"id": "e1"}]}, {"delete": "Trigger/a"}])
    await eventually(lambda: f'events are dropped","trigger":"{case.namespace}/a","events":1' in stage.process.output())


async def test_send_backlog_and_replay(case, tmp_path):
    await case.step_answer({"a": [400, 202]})
    (file := tmp_path / "event.yaml").write_text("{specversion: '1.0', id: e2, source: /f, type: t, data: {a: 1}}")
    assert await command(case, "send", "--type", "t", "-a", "id=e1", "-a", "subject=é", "-d", "words") == "e1\n"
    assert await command(case, "send", "-f", file) == "e2\n"
    await case.step_received({"a": [{"id": "e1", "subject": "é", "text": "words"}, {"id": "e2", "json": {"a": 1}}]}, 0)

    async def parked():
        return [report["parked"] for report in json.loads(await command(case, "backlog", "default", "-o", "json"))]

    await eventually(parked, equals=[2])
    assert re.search(r"default +a +0 +2 +0 .* subscriber: answered 400", await command(case, "backlog"))
    async with Client(load_credentials(case.stage.plane.kubeconfig)) as client:
        assert "subscriber: answered 400" in (await why_trigger(client, "a", case.namespace)).text()
    assert "no Trigger b" in await command(case, "replay", "--trigger", "b", fails=True)
    assert (await command(case, "replay", "--trigger", "a")).split() == ["TRIGGER", "REPLAYED", "a", "2"]
    await case.step_received({"a": [{"id": "~e[12]", "times": 4}]}, stays=0)
    broker = await case.call("GET", "Broker/default")
    assert broker["metadata"]["generation"] == 1
    assert not [name for name in broker["metadata"]["annotations"] if "trimtab" in name]


async def test_tail_prints_what_a_trigger_matches_as_harmless_json(case):
    await case.step_triggers({"b": {"filter": {"attributes": {"type": "wanted"}}}})
    tail = await start_command(case, "tail", "--trigger", "b", "--count", "1")
    try:
        assert b"waiting for events" in await tail.stderr.readline()
        data = {"datacontenttype": "application/json", "text": '{\n"a": "\\u001b[2J\u009b\u202e"}'}
        await case.step_send([{"id": "e1"}, {"id": "e2", "type": "wanted", **data}])
        output, _ = await asyncio.wait_for(tail.communicate(), 60)
    finally:
        if tail.returncode is None:
            tail.kill()
    assert output.decode().removesuffix("\n").isprintable()
    assert (json.loads(output)["id"], json.loads(output)["data"]) == ("e2", {"a": "\x1b[2J\u009b\u202e"})


async def test_events_are_shown_only_to_those_who_may_patch_the_broker(stage, case, tmp_path):
    plane, here = stage.plane, f"--namespace={case.namespace}"
    plane.kubectl("create", "role", "reader", "--verb=get,list", "--resource=brokers", here)
    plane.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader", here)
    reader = plane.write_kubeconfig(tmp_path / "reader", {"token": plane.token(), "as": "reader"})
    assert "cannot patch" in await command(case, "tail", kubeconfig=reader, fails=True)

    async def status(broker, verb, secret, method="GET"):
        url = f"{await case.address(broker)}/{verb}"
        async with stage.http.request(method, url, headers={HEADER: secret}) as response:
            return response.status

    await case.step_brokers({"other": {}})
    assert await status("default", "tail", "") == await status("default", "replay", "guess", "POST") == 403
    client = Client(load_credentials(plane.kubeconfig))
    async with client, proof(client, Key(case.namespace, "default")) as secret:
        annotations = (await case.call("GET", "Broker/default"))["metadata"]["annotations"]
        [published] = [name for name in annotations if "trimtab" in name]
        assert await status("default", "backlog", published.partition("/")[2]) == 403
        assert await status("other", "backlog", secret) == 403
        await eventually(lambda: status("default", "backlog", secret), equals=200)
        assert await status("default", "backlog", secret) == 403


async def test_the_filter_is_no_way_around_a_broker_on_our_own_log(case):
    uid = (await case.call("GET", "Trigger/a"))["metadata"]["uid"]
    event = {"id": "e1", "knativebrokerttl": 9}
    await case.step_request("POST", {"status": 404}, f"/triggers/{case.namespace}/a/{uid}", event=event)


async def test_another_kind_of_channel_carries_the_events(stage):
    """The test is the channel and its controllers: a Depot that hands each event to every Subscription."""
    case, answers = await stage.player(), []

    async def subscriptions():
        return (await stage.call("GET", "Subscription", case.namespace))["items"]

    async def channel(request):
        headers = {name: value for name, value in request.headers.items() if name.lower().startswith("ce-")}
        for subscription in await subscriptions():
            async with stage.http.post(subscription["spec"]["subscriber"]["uri"], headers=headers) as answer:
                answers.append((answer.status, answer.headers.get("ce-knativebrokerttl"), await answer.read()))
        return web.Response(status=202)

    template = "{apiVersion: check.example/v1, kind: Depot, spec: {partitions: 3}}"
    await case.step_create("ConfigMap/channel", data={"channel-template-spec": template})
    config = {"apiVersion": "v1", "kind": "ConfigMap", "name": "channel"}
    await case.step_brokers({"default": {"config": config, "delivery": {"retry": 2}}}, wait=False)
    await case.step_expect("Broker/default", conditions={"Ready": "False NoAddress"})
    await case.step_patch("Broker/default", spec={"delivery": {"retry": 5}})
    await case.step_expect("Depot/default-kne-trigger", spec={"partitions": 3, "delivery": {"retry": 5}})

    async with listening("a channel", channel, "127.0.0.1", 0) as port:
        await case.step_patch("Depot/default-kne-trigger", status={"address": {"url": f"http://127.0.0.1:{port}"}})
        await case.step_triggers({"a": {"filter": {"attributes": {"type": "wanted"}}}}, wait=False)
        await case.step_expect("Trigger/a", conditions={"Ready": "Unknown SubscriptionNotConfigured"})
        [subscription] = await subscriptions()
        target = f"Subscription/{subscription['metadata']['name']}"
        spec = {"channel": {"kind": "Depot"}, "reply": {"ref": {"kind": "Broker"}}, "delivery": {"retry": 5}}
        await case.step_expect(target, spec=spec)
        for status, expected in (("False", "False Unplugged"), ("True", "True")):
            ready = {"type": "Ready", "status": status, "reason": "Unplugged"}
            await case.step_patch(target, status={"conditions": [ready]})
            await case.step_expect("Trigger/a", conditions={"Ready": expected})

        await case.step_answer({"a": [{"status": 503, "text": "busy"}, {"reply": {"type": "answer"}}]})
        await case.step_send([{"id": "e0"}, {"id": "e1", "type": "wanted"}, {"id": "e1", "type": "wanted"}])
    await case.step_received({"a": [{"id": "e1", "times": 2, "knativebrokerttl": None}]}, stays=0)
    assert [answer[:2] for answer in answers] == [(200, None), (503, None), (200, "255")]
    assert json.loads(answers[1][2]) == {"errdestination": f"{case.sink}/a", "errresponsebody": "YnVzeQ=="}
    async with stage.http.post(await case.address(), headers=encode({"id": "e2"})[0]) as response:
        assert response.status == 503

    await case.step_patch(
        "ConfigMap/channel", data={"channel-template-spec": "{apiVersion: x/v1, kind: InMemoryChannel}"}
    )
    await eventually(subscriptions, equals=[])
    await case.step_answer({"a": [202]})
    await case.step_send([{"id": "e3", "type": "wanted"}])
    await case.step_received({"a": [{"id": "e1", "times": 2}, "e3"]}, stays=0)
