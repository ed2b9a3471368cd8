"""The security features on a real API server, with real tokens, under the rights that the manifests give."""

import asyncio
import base64
import json
import ssl
import time
from contextlib import asynccontextmanager

import aiohttp
import jwt
import pytest
import pytest_asyncio
from aiohttp import web

from tests.conformance.eventing.stage import KINDS, SYSTEM_NAMESPACE, Stage, free_form_crd
from tests.conformance.eventing.subscribers import claims_in, encode
from tests.eventing.test_operator import announced, command
from tests.installed import install, require_no_refusal
from trimtab import ApiError, Client, Key, NotFound, UsageError, listening, load_credentials, serving_context
from trimtab.eventing.api.kinds import Broker, Trigger
from trimtab.eventing.client import BrokerClient, backlogs
from trimtab.eventing.delivery.dialer import trusting_only
from trimtab.eventing.event_types import MOST_PER_HOLDER
from trimtab.eventing.security import tokens
from trimtab.eventing.why import why_trigger
from trimtab.runtime.certificates import issue_serving_certificate, new_private_key
from trimtab.testing import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

OIDC = {"authentication-oidc": "enabled"}
API = {"apiVersion": "eventing.knative.dev/v1"}
INGRESS_SECRET = "mt-broker-ingress-server-tls"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stage(start_module_plane):
    plane = start_module_plane()
    async with Stage(plane) as stage:
        plane.apply(*map(free_form_crd, ("Depot", "Subscription")))
        plane.kubectl("create", "clusterrole", "depots", "--verb=list,watch,create,patch", "--resource=depots")
        account = f"--serviceaccount={SYSTEM_NAMESPACE}:trimtab-eventing"
        plane.kubectl("create", "clusterrolebinding", "depots", "--clusterrole=depots", account)
        stage.kubeconfig = await install(plane, "eventing")
        await stage.start()
        yield stage


@pytest_asyncio.fixture(loop_scope="module")
async def case(stage):
    """A namespace with a Broker that does not retry, and the Trigger `a`, with every feature off."""
    player = await stage.player()
    await player.play([{"brokers": {"default": {"delivery": {"retry": 0}}}}, {"triggers": {"a": {}}}])
    player.features = {}
    yield player
    await switch(player, dict.fromkeys(player.features))
    require_no_refusal(stage.process)
    assert "eyJ" not in stage.process.output()


async def switch(case, features):
    """Returns when the operator has read them, as it shows by its answer to a misspelt one."""
    case.features |= features
    stage, complaints = case.stage, case.stage.process.output().count("kreference-mapping")
    await stage.configure("config-features", features | {"kreference-mapping": "enabled"})
    await eventually(lambda: stage.process.output().count("kreference-mapping") > complaints)
    await stage.configure("config-features", {"kreference-mapping": None})


async def post(case, url, token=None, event=None, **options):
    headers = encode(event or {"id": "probe"})[0] | ({"Authorization": f"Bearer {token}"} if token else {})
    async with case.stage.http.post(url, headers=headers, **options) as response:
        return response.status


async def why(case, trigger="a"):
    async with Client(load_credentials(case.stage.plane.kubeconfig)) as client:
        return (await why_trigger(client, trigger, case.namespace)).text()


async def explained(case, words, trigger="a"):
    async def probe():
        assert words in await why(case, trigger)

    await eventually(probe, equals=None)


async def test_a_missing_expired_forged_or_misdirected_token_gets_401_and_a_stranger_403(stage, case):
    await switch(case, OIDC)
    url, audience = await case.address(), f"eventing.knative.dev/broker/{case.namespace}/default"
    real = await case.token("shop", audience)
    claims, header = claims_in(real), jwt.get_unverified_header(real)
    clusters_key = (stage.plane.directory / "service-accounts.key").read_bytes()

    def signed(key, **changes):
        return jwt.encode(claims | changes, key, header["alg"], header)

    refused = {
        "missing": None,
        "expired": signed(clusters_key, exp=int(time.time()) - 1),
        "forged": signed(new_private_key()),
        "unsigned": jwt.encode(claims, None, "none"),
        "for another Broker": await case.token("shop", f"{audience}2"),
        "for the API server": await case.token("shop", None),
    }
    assert {name: await post(case, url, token) for name, token in refused.items()} == dict.fromkeys(refused, 401)
    assert await post(case, url, await case.token("default/stranger", audience)) == 403
    assert await post(case, url, real, {"id": "e1"}) == await post(case, url, signed(clusters_key), {"id": "e2"}) == 202
    await case.step_received({"a": ["e1", "e2"]}, stays=0)


async def test_a_restart_opens_no_window_and_a_policy_outlives_the_feature(stage, case):
    await switch(case, OIDC)
    await case.step_create("EventPolicy/one", spec={"from": [{"sub": f"system:serviceaccount:{case.namespace}:one"}]})
    await case.step_expect("Broker/default", status={"policies": [{"name": "one"}]})
    url, audience = await case.address(), f"eventing.knative.dev/broker/{case.namespace}/default"
    one, two = await case.token("one", audience), await case.token("two", audience)
    await asyncio.to_thread(stage.process.stop)
    # With no operator there is no webhook either, and the status goes on naming `one`.
    stage.plane.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "trimtab-eventing")
    await case.step_patch("EventPolicy/one", spec={"from": [{"sub": f"system:serviceaccount:{case.namespace}:two"}]})
    answers, starting = set(), asyncio.create_task(stage.start())
    while not (starting.done() and answers):
        try:
            answers |= {await post(case, url), await post(case, url, one)}
        except aiohttp.ClientConnectionError:
            await asyncio.sleep(0.01)
    await starting
    assert {401, 403} <= answers <= {401, 403, 503}
    assert await post(case, url, two) == 202

    await switch(case, {"authentication-oidc": "disabled"})
    assert await post(case, url) == 503
    await explained(case, "EventPolicy one: AuthenticationEnabled is False")
    await case.step_delete("EventPolicy/one")
    await eventually(lambda: post(case, url), equals=202)
    await case.step_expect("Trigger/a", status={"auth": None})
    await case.step_absent("ServiceAccount/a-oidc-eventing.knative.dev-trigger")


async def test_replacing_the_config_map_opens_no_window(stage, case):
    await switch(case, OIDC)
    await stage.call("DELETE", "ConfigMap", SYSTEM_NAMESPACE, "/config-features")
    await eventually(lambda: "protections stay in force" in stage.process.output())
    assert await post(case, await case.address()) == 401
    await switch(case, {"authentication-oidc": "disabled"})
    assert await post(case, await case.address()) == 202


async def test_a_policy_counts_for_the_brokers_that_it_comes_to_and_leaves(case):
    await switch(case, OIDC)
    await case.step_brokers({"second": {"metadata": {"labels": {"tier": "closed"}}}})

    async def answer(broker):
        token = await case.token("shop", f"eventing.knative.dev/broker/{case.namespace}/{broker}")
        return await post(case, await case.address(broker), token)

    async def answers():
        return [await answer("default"), await answer("second")]

    brokers = API | {"kind": "Broker"}
    await case.step_create("EventPolicy/nobody", spec={"to": [{"ref": brokers | {"name": "default"}}]})
    await eventually(answers, equals=[403, 202])
    closed = brokers | {"matchLabels": {"tier": "closed"}}
    await case.step_patch("EventPolicy/nobody", spec={"to": [{"selector": closed}]})
    await eventually(answers, equals=[202, 403])
    await case.step_delete("EventPolicy/nobody")
    await eventually(answers, equals=[202, 202])


async def test_a_reply_is_no_way_around_a_policy_and_why_says_so(case):
    await switch(case, OIDC)
    shop = {"sub": f"system:serviceaccount:{case.namespace}:shop"}
    await case.step_create("EventPolicy/shop", spec={"from": [shop, {"ref": API | {"kind": "Trigger", "name": "b"}}]})
    await case.step_expect("Broker/default", conditions={"Ready": "False EventPoliciesNotReady"})
    await case.step_send([{"id": "e0"}], account="other", status=403)
    await case.step_triggers({"b": {"filter": {"attributes": {"type": "answer"}}}})
    await case.step_answer({"a": [{"reply": {"type": "answer"}}]})
    await case.step_send([{"id": "e1"}], account="shop")
    await explained(case, "put this Trigger in `from`")
    assert f"EventPolicy shop allows {shop['sub']}, " in await why(case)
    await case.step_received({"b": []}, stays=0)


async def test_a_trigger_never_borrows_a_service_account(case):
    name = "b-oidc-eventing.knative.dev-trigger"
    await case.step_triggers({"b": {"subscriber": {"uri": f"{case.sink}/b", "audience": "b"}}})
    await case.step_create(f"ServiceAccount/{name}", metadata={"labels": {"eventing.knative.dev/oidc": "enabled"}})
    await switch(case, OIDC)
    await case.step_expect("Trigger/b", conditions={"OIDCIdentityCreated": False})
    await case.step_send([{"id": "e1"}], account="shop")
    await case.step_received({"a": ["e1"], "b": []}, stays=0.2)
    await case.step_delete(f"ServiceAccount/{name}")
    await case.step_received({"b": [{"id": "e1", "token": {"aud": ["b"]}}]}, stays=0)


async def test_an_error_page_that_quotes_the_request_passes_no_secret_on(stage, case):
    async def echo(request):
        return web.Response(status=401, text=f"{request.raw_path} with {request.headers['Authorization']}")

    await switch(case, OIDC)
    async with listening("a subscriber", echo, "127.0.0.1", 0) as port:
        subscriber = {"uri": f"http://127.0.0.1:{port}/in?key=hunter2", "audience": "echo"}
        delivery = {"deadLetterSink": {"uri": f"{case.sink}/dead"}}
        await case.step_triggers(
            {"b": {"subscriber": subscriber, "delivery": delivery}, "c": {"subscriber": subscriber}}
        )
        await case.step_send([{"id": "e1"}], account="shop")
        page = base64.b64encode(b"/in with Bearer ***").decode()
        letter = {
            "id": "e1",
            "knativeerrordest": f"http://127.0.0.1:{port}/in",
            "knativeerrordata": page,
            "token": None,
        }
        await case.step_received({"dead": [letter]}, stays=0)
        await announced(stage, case.namespace, "EventsParked")
    explanation = await why(case, "c")
    assert "does not accept a token for the audience echo" in explanation
    events = json.dumps(await stage.call("GET", "Event", case.namespace))
    stored = b"".join(file.read_bytes() for file in (stage.plane.directory / "state").rglob("events.sqlite*"))
    assert b"with Bearer" in stored
    for text in (explanation, events, stored.decode(errors="replace"), stage.process.output()):
        assert "hunter2" not in text
        assert "eyJ" not in text


async def test_a_token_is_shared_renewed_ahead_and_outlasts_a_failed_renewal(case, monkeypatch):
    await case.step_create("ServiceAccount/shop")
    async with Client(load_credentials(case.stage.plane.kubeconfig)) as client:
        token, started = tokens.Token(client, Key(case.namespace, "shop"), "x"), time.time()
        [first] = set(await asyncio.gather(*(token.current() for _ in range(20))))

        def after(seconds):
            monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: started + seconds}))

        after(2000)
        assert await token.current() == first
        second = await eventually(lambda: changed(token.current, first))
        await case.step_delete("ServiceAccount/shop")
        after(3400)
        assert await token.current() == second
        after(4000)
        with pytest.raises(tokens.NoToken, match="not found"):
            await token.current()


async def changed(read, before):
    return now if (now := await read()) != before else None


async def test_the_command_sends_with_a_token(case, tmp_path):
    await switch(case, OIDC)
    audience = f"eventing.knative.dev/broker/{case.namespace}/default"
    await case.step_expect("Broker/default", status={"address": {"audience": audience}})
    (file := tmp_path / "token").write_bytes(f"{await case.token('shop', audience)}\r\n".encode("utf-8-sig"))
    assert "give --service-account or --token-file" in await command(case, "send", "--type", "t", fails=True)
    await command(case, "send", "--type", "t", "-a", "id=e1", "--service-account", "shop")
    await command(case, "send", "--type", "t", "-a", "id=e2", "--token-file", file)
    await case.step_received({"a": ["e1", "e2"]}, stays=0)


async def store_certificate(stage, **changes):
    made = issue_serving_certificate(["127.0.0.1"])
    files = {"tls.crt": made.certificate, "tls.key": made.key, "ca.crt": made.ca} | changes
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    metadata = {"name": INGRESS_SECRET, "namespace": SYSTEM_NAMESPACE}
    await asyncio.to_thread(
        stage.plane.apply, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
    )
    return made.ca.decode()


async def test_encryption_from_strict_without_a_certificate_through_rotation_to_permissive(stage, case):
    plain = await case.address()
    async with Client(load_credentials(stage.plane.kubeconfig)) as client:
        broker = BrokerClient(client, await client.get(Broker, "default", case.namespace))
        with pytest.raises(UsageError, match="cannot reach the Broker"):
            async with asyncio.timeout(60), broker.tail() as events:
                await switch(case, {"transport-encryption": "strict"})
                await anext(events)
    assert await post(case, plain) == 404
    await case.step_request("GET", {"status": 404}, f"{plain}/backlog")
    await explained(case, f"the Secret {SYSTEM_NAMESPACE}/{INGRESS_SECRET} does not exist")

    first = await store_certificate(stage)
    https = {"name": "https", "url": "~https://.*", "CACerts": first}
    await case.step_expect("Broker/default", {"Ready": True}, status={"address": https, "addresses": [https]})
    secure = await case.address()
    await case.step_brokers({"second": {}})
    onwards = {"subscriber": {"ref": API | {"kind": "Broker", "name": "second"}}}
    await case.step_triggers({"bridge": onwards, "b": {"broker": "second"}})
    await command(case, "send", "--type", "t", "-a", "id=e1")
    await case.step_received({"a": ["e1"], "b": ["e1"]}, stays=0)
    assert "only over TLS" in await why(case)

    await store_certificate(stage, **{"tls.key": new_private_key()})
    await eventually(lambda: "not a matching pair" in stage.process.output())
    assert await post(case, secure, event={"id": "e2"}, ssl=trusting_only(first)) == 202
    await case.step_received({"b": ["e1", "e2"]}, stays=0)
    https["CACerts"] = second = await store_certificate(stage)
    await case.step_expect("Trigger/bridge", status={"subscriberCACerts": second})
    with pytest.raises(ssl.SSLCertVerificationError):
        await post(case, secure, ssl=trusting_only(first))
    assert await post(case, secure, event={"id": "e3"}, ssl=trusting_only(second)) == 202

    await switch(case, {"transport-encryption": "permissive"})
    http = {"name": "http", "url": plain}
    await case.step_expect("Broker/default", status={"address": http, "addresses": [https, http]})
    await case.step_send([{"id": "e4"}])
    await case.step_received({"b": ["e1", "e2", "e3", "e4"]}, stays=0)


async def test_nothing_goes_to_a_broker_in_the_clear_once_tls_is_strict(stage, case):
    await case.step_brokers({"second": {}})
    bridge = {"subscriber": {"ref": API | {"kind": "Broker", "name": "second"}}}
    await case.step_triggers({"bridge": bridge, "b": {"broker": "second"}})
    # While its Broker is not Ready, the Trigger keeps the plain address that it has resolved.
    missing = {"ref": {"apiVersion": "check.example/v1", "kind": "Depot", "name": "missing"}}
    await case.step_patch("Broker/default", spec={"delivery": {"deadLetterSink": missing}})
    await case.step_expect("Trigger/bridge", conditions={"BrokerReady": False})
    authority = await store_certificate(stage)
    await switch(case, {"transport-encryption": "strict"})
    await case.step_expect("Broker/second", {"Ready": True}, status={"address": {"CACerts": authority}})
    secure = (await case.address("second")).removesuffix("second") + "default"
    assert await post(case, secure, event={"id": "e1"}, ssl=trusting_only(authority)) == 202
    await case.step_received({"a": ["e1"], "b": []}, stays=0.2)
    await case.step_patch("Broker/default", spec={"delivery": {"deadLetterSink": None}})
    await case.step_received({"b": ["e1"]}, stays=0)


async def test_a_trust_bundle_vouches_for_a_subscriber_for_as_long_as_it_exists(stage, case):
    made = issue_serving_certificate(["127.0.0.1"])
    tls, inbox = serving_context({"tls.crt": made.certificate, "tls.key": made.key}), case.inbox("b")

    async def arrives():
        before = await outcomes()
        await case.step_send([{"id": "e"}])
        return (await eventually(lambda: changed(outcomes, before)))[0] > before[0]

    async def outcomes():
        async with Client(load_credentials(stage.plane.kubeconfig)) as client:
            [report] = (each for each in await backlogs(client, case.namespace) if each.trigger == "b")
        return report.delivered, report.parked

    async with listening("a subscriber", inbox.receive, "127.0.0.1", 0, tls) as port:
        await case.step_triggers({"b": {"subscriber": {"uri": f"https://127.0.0.1:{port}"}}})
        assert not await arrives()
        assert "nor the system vouches" in await why(case, "b")
        bundle = {
            "metadata": {"labels": {"networking.knative.dev/trust-bundle": "true"}},
            "data": {"readme": "no certificate"},
            "binaryData": {"ca.pem": base64.b64encode(made.ca.replace(b"\n", b"\r\n")).decode()},
        }
        await stage.create("ConfigMap", SYSTEM_NAMESPACE, "bundle", bundle)
        await eventually(arrives)
        await stage.call("DELETE", "ConfigMap", SYSTEM_NAMESPACE, "/bundle")
        await eventually(arrives, equals=False)


async def test_a_link_to_another_namespace_takes_knsubscribe_and_ends_with_the_feature(stage, case, tmp_path):
    await switch(case, {"cross-namespace-event-links": "enabled"})
    plane, guest = stage.plane, await stage.player()
    plane.kubectl("create", "role", "ann", "--verb=create,patch", "--resource=triggers", "-n", guest.namespace)
    plane.kubectl("create", "rolebinding", "ann", "--role=ann", "--user=ann", "-n", guest.namespace)
    plane.kubectl("create", "rolebinding", "bob", "--role=ann", "--user=bob", "-n", guest.namespace)
    rule = {"apiGroups": ["eventing.knative.dev"], "resources": ["brokers"], "verbs": ["knsubscribe"]}
    metadata = {"name": "guests", "namespace": case.namespace}
    plane.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": [rule]})
    plane.kubectl("create", "rolebinding", "guests", "--role=guests", "--user=ann", "-n", case.namespace)

    def acting_as(user):
        return Client(load_credentials(plane.write_kubeconfig(tmp_path / user, {"token": plane.token(), "as": user})))

    def link(**changes):
        reference = API | {"kind": "Broker", "name": "default", "namespace": case.namespace} | changes
        spec = {"brokerRef": reference, "subscriber": {"uri": f"{guest.sink}/a"}}
        return {"metadata": {"name": "a", "namespace": guest.namespace}, "spec": spec}

    async with acting_as("ann") as ann, acting_as("bob") as bob:
        with pytest.raises(ApiError, match="bob lacks the right knsubscribe"):
            await bob.create_from(Trigger, link())
        with pytest.raises(ApiError, match="must name a Broker"):
            await ann.create_from(Trigger, link(kind="Depot"))
        await ann.create_from(Trigger, link())
        with pytest.raises(ApiError, match="bob lacks the right knsubscribe"):
            await bob.patch(Trigger, "a", guest.namespace, {"spec": {"subscriber": {"uri": f"{guest.sink}/b"}}})
    await guest.step_ready(["Trigger/a"])
    await case.step_send([{"id": "e1"}])
    await guest.step_received({"a": ["e1"]}, stays=0)
    await explained(guest, "1 delivered")

    await switch(case, {"cross-namespace-event-links": "disabled"})
    await case.step_send([{"id": "e2"}])
    await case.step_received({"a": ["e1", "e2"]}, stays=0)
    await explained(guest, "needs cross-namespace-event-links")
    await guest.step_received({"a": ["e1"]}, stays=0)


async def test_event_types_are_created_once_come_back_and_are_bounded(stage, case):
    async def stored():
        return (await stage.call("GET", "EventType", case.namespace))["items"]

    async def types():
        specs = (each["spec"] for each in await stored())
        return sorted((spec["reference"]["kind"], spec["type"], spec["source"]) for spec in specs)

    await case.step_send([{"id": "e0", "type": "before"}])
    await switch(case, {"eventtype-auto-create": "enabled"})
    await case.step_triggers({"b": {"filter": {"attributes": {"type": "x"}}}})
    await case.step_answer({"b": [{"reply": {"type": "y"}}]})
    await case.step_send([{"id": "e1", "type": "x" * 2000}, {"id": "e2", "type": "x"}, {"id": "e3", "type": "x"}])
    expected = [("Broker", "x", "/check"), ("Broker", "y", "/check"), ("Trigger", "y", "/check")]
    await eventually(types, equals=expected)
    await stage.call("DELETE", "EventType", case.namespace)

    async def after_another():
        await case.step_send([{"id": "e4", "type": "x"}])
        return await types()

    await eventually(after_another, equals=expected)
    await case.step_send([{"id": "e5", "source": f"/{number}"} for number in range(MOST_PER_HOLDER)])
    await announced(stage, case.namespace, "TooManyEventTypes")
    assert [kind for kind, *_ in await types()].count("Broker") == MOST_PER_HOLDER


async def test_a_namespace_that_refuses_event_types_holds_up_no_other(stage, case):
    await switch(case, {"eventtype-auto-create": "enabled"})
    closing = await stage.player()
    await closing.step_brokers({"default": {}})
    await stage.call("DELETE", "Namespace", "", f"/{closing.namespace}")  # no controller here empties it
    await closing.step_send([{"id": "e", "type": f"t{number}"} for number in range(100)])
    await case.step_send([{"id": "e1"}])

    async def stored():
        return len((await stage.call("GET", "EventType", case.namespace))["items"])

    await eventually(stored, equals=1)
    assert "an EventType was not created" in stage.process.output()


async def create_carried_broker(case, template):
    await case.step_create("ConfigMap/channel", data={"channel-template-spec": json.dumps(template)})
    config = {"apiVersion": "v1", "kind": "ConfigMap", "name": "channel"}
    await case.step_brokers({"carried": {"config": config}}, wait=False)


def channel_audience(namespace):
    return f"check.example/depot/{namespace}/carried-kne-trigger"


@asynccontextmanager
async def on_another_channel(case, channel):
    await create_carried_broker(case, {"apiVersion": "check.example/v1", "kind": "Depot"})
    await case.step_expect("Depot/carried-kne-trigger")
    async with listening("a channel", channel, "127.0.0.1", 0) as port:
        address = {"url": f"http://127.0.0.1:{port}", "audience": channel_audience(case.namespace)}
        await case.step_patch("Depot/carried-kne-trigger", status={"address": address})
        await case.step_ready(["Broker/carried"])
        yield


async def test_another_kind_of_channel_is_called_with_a_token_and_must_call_with_its_own(stage, case):
    await switch(case, OIDC)
    ingress = f"system:serviceaccount:{SYSTEM_NAMESPACE}:mt-broker-ingress-oidc"
    async with on_another_channel(case, case.inbox("channel").receive):
        spec = {"from": [{"sub": ingress}], "to": [{"ref": {"kind": "Depot", "name": "carried-kne-trigger"}}]}
        await case.step_expect("EventPolicy/carried-ep-carried-kne-trigger", spec=spec)
        subscriber, sink = ({"uri": f"{case.sink}/{name}", "audience": name} for name in ("b", "dead"))
        trigger = {"broker": "carried", "subscriber": subscriber, "delivery": {"deadLetterSink": sink}}
        await case.step_triggers({"b": trigger}, wait=False)
        await case.step_expect("Trigger/b", conditions={"Ready": "Unknown SubscriptionNotConfigured"})
        [subscription] = (await stage.call("GET", "Subscription", case.namespace))["items"]
        status = {"conditions": [{"type": "Ready", "status": "True"}], "auth": {"serviceAccountName": "carrier"}}
        await case.step_patch(f"Subscription/{subscription['metadata']['name']}", status=status)
        await case.step_ready(["Trigger/b"])

        await case.step_send([{"id": "e1"}], to="carried", account="shop")
        spec = subscription["spec"]
        for number, leg in enumerate((spec["subscriber"], spec["reply"], spec["delivery"]["deadLetterSink"])):
            tokens = [None, await case.token("carrier", "other")]
            tokens += [await case.token(account, leg["audience"]) for account in ("shop", "carrier")]
            event = {"id": f"leg-{number}", "knativebrokerttl": 9}
            assert [await post(case, leg["uri"], token, event) for token in tokens] == [401, 401, 403, 202]
    own = f"system:serviceaccount:{case.namespace}:b-oidc-eventing.knative.dev-trigger"
    for_channel = {"sub": ingress, "aud": [channel_audience(case.namespace)]}
    await case.step_received(
        {
            "channel": [{"id": id, "token": for_channel} for id in ("e1", "leg-1")],
            "b": [{"id": "leg-0", "token": {"sub": own, "aud": ["b"]}}],
            "dead": [{"id": "leg-2", "token": {"sub": own, "aud": ["dead"]}}],
        },
        stays=0,
    )


@pytest.mark.parametrize("audience", [channel_audience("elsewhere"), "https://kubernetes.default.svc"])
async def test_the_ingress_signs_for_no_audience_but_the_brokers_own_channel(stage, case, audience):
    await switch(case, OIDC)
    async with on_another_channel(case, case.inbox("channel").receive):
        await case.step_patch("Depot/carried-kne-trigger", status={"address": {"audience": audience}})
        await case.step_expect("Broker/carried", conditions={"Ready": "False ChannelFailure"})
        # Knative's role `edit` lets a tenant write this, and a pass that fails leaves it standing.
        notes = {"knative.dev/channelAudience": audience, "knative.dev/channelAddress": f"{case.sink}/other"}
        await stage.call("PATCH", "Broker", case.namespace, "/carried/status", {"status": {"annotations": notes}})
        token = await case.token("shop", f"eventing.knative.dev/broker/{case.namespace}/carried")
        url = await case.address("carried")
        await eventually(lambda: post(case, url, token), equals=503)
    await case.step_received({"other": []}, stays=0)


@pytest.mark.parametrize("kind", ["EventPolicy", "Subscription", "ServiceAccount"])
async def test_a_channel_template_does_not_borrow_the_operators_other_rights(case, kind):
    await switch(case, OIDC)
    await create_carried_broker(case, {"apiVersion": KINDS[kind][0], "kind": kind, "spec": {"from": [{"sub": "*"}]}})
    await case.step_expect("Broker/carried", conditions={"Ready": "False ChannelTemplateFailed"})
    with pytest.raises(NotFound):
        await case.call("GET", f"{kind}/carried-kne-trigger")


async def test_a_link_through_another_channel_loses_its_subscription_with_the_feature(stage, case):
    """Or the channel, finding no filter, would pass every event to the guest's dead letter sink."""
    await switch(case, {"cross-namespace-event-links": "enabled"})
    guest = await stage.player()

    async def subscriptions():
        return len((await stage.call("GET", "Subscription", guest.namespace))["items"])

    async with on_another_channel(case, case.inbox("channel").receive):
        link = {"broker": "", "brokerRef": API | {"kind": "Broker", "name": "carried", "namespace": case.namespace}}
        await guest.step_triggers({"a": link | {"delivery": {"deadLetterSink": {"uri": guest.sink}}}}, wait=False)
        await eventually(subscriptions, equals=1)
        await switch(case, {"cross-namespace-event-links": "disabled"})
        await eventually(subscriptions, equals=0)
