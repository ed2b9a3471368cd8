import asyncio
import base64
import ssl
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from trimtab import Manager, Operator, Resource, Settings, UsageError, WebhookSettings, load_credentials, validating
from trimtab.local.ports import free_port
from trimtab.runtime.certificates import issue_serving_certificate
from trimtab.testing import eventually


class Unserved(Resource, api="tls.example/v1", external=True):
    pass


@validating(Unserved)
async def accept(review):
    pass


async def start_replica(stack, plane, namespace, **webhooks):
    """As if in a Pod: the webhook is registered behind a Service, and listens on a port of this machine."""
    credentials = load_credentials(plane.subject_kubeconfig)
    credentials.in_cluster, credentials.namespace, port = True, namespace, free_port()
    settings = Settings(probes=None, metrics=None, webhooks=WebhookSettings(f"127.0.0.1:{port}", **webhooks))
    manager = Manager(Operator(accept, name=namespace, settings=settings), credentials)
    running = asyncio.create_task(manager.run())
    stack.push_async_callback(asyncio.wait, [running])
    stack.callback(running.cancel)
    await eventually(lambda: running.result() if running.done() else manager.started.is_set())
    return port


async def certificate_as_the_api_server_sees_it(plane, namespace, port):
    path = f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/trimtab-{namespace}"
    target = (await asyncio.to_thread(plane.request, "GET", path))["webhooks"][0]["clientConfig"]
    trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())
    host = "{name}.{namespace}.svc".format(**target["service"])
    _, connection = await asyncio.open_connection("127.0.0.1", port, ssl=trust, server_hostname=host)
    connection.close()
    return connection.get_extra_info("peercert")["serialNumber"]


async def keep_calling_until(certificates, plane, namespace, ports):
    """Any handshake that the registered authority does not vouch for raises."""
    seen = {port: set() for port in ports}
    async with asyncio.timeout(60):
        while min(map(len, seen.values())) < certificates:
            for port in ports:
                seen[port].add(await certificate_as_the_api_server_sees_it(plane, namespace, port))
            await asyncio.sleep(0.05)
    return seen


async def test_replicas_rotate_a_shared_certificate_without_a_failed_handshake(plane, namespace):
    async with AsyncExitStack() as stack:
        ports = [await start_replica(stack, plane, namespace, rotate_after=timedelta(seconds=4)) for _ in range(2)]
        first, second = (await keep_calling_until(2, plane, namespace, ports)).values()
        assert first & second


async def test_a_folder_is_reloaded_even_under_a_new_authority(plane, namespace, tmp_path):
    def issue():
        made = issue_serving_certificate([f"trimtab-{namespace}-webhook.{namespace}.svc"])
        for name, content in {"ca.crt": made.ca, "tls.crt": made.certificate, "tls.key": made.key}.items():
            (tmp_path / name).write_bytes(content)

    issue()
    async with AsyncExitStack() as stack:
        port = await start_replica(stack, plane, namespace, certificates=tmp_path)
        before = await certificate_as_the_api_server_sees_it(plane, namespace, port)
        issue()
        assert before in (await keep_calling_until(2, plane, namespace, [port]))[port]


async def test_a_missing_certificate_is_named(plane, namespace, tmp_path):
    async with AsyncExitStack() as stack:
        with pytest.raises(UsageError, match=r"tls\.crt: No such file"):
            await start_replica(stack, plane, namespace, certificates=tmp_path)
