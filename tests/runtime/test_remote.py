import asyncio
import json

import pytest

from trimtab import ObjectMeta, Remote, Scope, Unreachable, UnsafeKubeconfig, UsageError, confined_credentials, replace
from trimtab.kube.builtin.core import ConfigMap
from trimtab.testing import eventually

SECRET = "hunter2"


def kubeconfig(cluster=None, user=None):
    entries = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": "https://worker.invalid", **(cluster or {})}}],
        "users": [{"name": "it", "user": user or {"token": SECRET}}],
    }
    return json.dumps(entries, indent=1).encode()


@pytest.mark.parametrize(
    ("cluster", "user"),
    [
        (None, {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": SECRET}}),
        (None, {"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}}),
        (None, {"tokenFile": SECRET}),
        (None, {"client-certificate": SECRET}),
        (None, {"client-key": SECRET}),
        (None, {"username": "me", "password": SECRET}),
        ({"certificate-authority": SECRET}, None),
        ({"insecure-skip-tls-verify": True}, None),
        ({"server": "http://worker.invalid"}, None),
    ],
)
def test_a_confined_kubeconfig_reaches_for_nothing_outside_itself(cluster, user):
    with pytest.raises(UnsafeKubeconfig) as refusal:
        confined_credentials(kubeconfig(cluster, user))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("text", [b"", SECRET.encode(), f"users: [{{token: {SECRET}".encode(), b"\xff\x00"])
def test_what_is_no_kubeconfig_is_refused_without_being_shown(text):
    with pytest.raises(UsageError) as refusal:
        confined_credentials(text)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("field", ["server", "proxy-url", "tls-server-name"])
@pytest.mark.parametrize("host", [".invalid", "a..invalid", "x" * 70 + ".invalid", "a\0.invalid"])
def test_a_host_name_that_no_socket_would_take_is_refused(field, host):
    with pytest.raises(UsageError, match=field):
        confined_credentials(kubeconfig({field: host if field == "tls-server-name" else f"https://{host}"}))


async def test_it_is_read_however_it_was_saved():
    saved = b"\xef\xbb\xbf---\r\n" + kubeconfig().replace(b"\n", b"\r\n") + b"\r\n---\r\n"
    assert (await confined_credentials(saved).current()).headers == {"Authorization": f"Bearer {SECRET}"}


async def test_closing_it_frees_those_who_wait_and_keeps_what_was_seen(plane, proxy, namespace):
    async def relabel(made):
        async with remote.reaching():
            await remote.writer.update(made, lambda now: replace(now, data={"a": "b"}))

    flattened = plane.kubectl("config", "view", "--flatten", f"--kubeconfig={proxy.kubeconfig}")
    async with Remote(confined_credentials(flattened.encode()), "test", Scope(namespace)) as remote:
        await remote.watch(ConfigMap)
        made = await remote.writer.create(ConfigMap(metadata=ObjectMeta(name="far", namespace=namespace)))
        held = proxy.hold(method="PATCH")
        waiting = asyncio.create_task(relabel(made))
        await eventually(lambda: held.hits)
    with pytest.raises(Unreachable):
        await waiting
    assert remote.cache.get(ConfigMap, "far", namespace) == made
