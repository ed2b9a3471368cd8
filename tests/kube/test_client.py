"""The client and its credentials, against a real API server."""

import asyncio
import base64
import json
import sys
from contextlib import aclosing, suppress

import pytest

from trimtab import AlreadyExists, ApiError, Client, Invalid, NotFound, ObjectMeta, Resource, Scope, Unreachable
from trimtab.kube import client as client_module
from trimtab.kube.builtin.cluster import SelfSubjectReview
from trimtab.kube.builtin.core import ConfigMap, Namespace
from trimtab.kube.credentials import load_credentials
from trimtab.kube.errors import Unauthorized
from trimtab.runtime.certificates import Authority
from trimtab.testing import eventually

PRINT_FILE = "import sys; print('run', file=open(sys.argv[1] + '.runs', 'a')); print(open(sys.argv[1]).read())"
EXEC_V1 = "client.authentication.k8s.io/v1"


@pytest.fixture
async def proxied(proxy):
    async with Client(load_credentials(proxy.kubeconfig)) as client:
        yield client


@pytest.fixture
def connect(plane, tmp_path):
    def connect(user, *, to=plane, url=None, **cluster):
        path = to.write_kubeconfig(tmp_path / "kubeconfig", user, url)
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in cluster.items()}
        path.write_text(json.dumps(config))
        return Client(load_credentials(path))

    return connect


@pytest.fixture
def plugin(tmp_path):
    """A credential plugin that prints whatever it was last told to issue."""

    class Plugin:
        file = tmp_path / "issued"
        user = {"exec": {"apiVersion": EXEC_V1, "command": sys.executable, "args": ["-Sc", PRINT_FILE, str(file)]}}

        def issue(self, **status):
            self.file.write_text(json.dumps({"apiVersion": EXEC_V1, "status": status}))

        def runs(self):
            return len(self.file.with_suffix(".runs").read_text().split())

    return Plugin()


def config_map(namespace, name="a", **data):
    return ConfigMap(metadata=ObjectMeta(name=name, namespace=namespace), data=data)


async def whoami(client):
    return (await client.create(SelfSubjectReview())).status.user_info


async def test_a_list_is_paged_and_starts_again_when_its_pages_expire(proxied, proxy, namespace, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        await proxied.create(config_map(namespace, name))
    assert [each.name for each in await proxied.list(ConfigMap, Scope(namespace))] == list("abcde")
    assert ["continue" in request.query for request in proxy.seen(method="GET")] == [False, True, True]
    with proxy.hold(times=1) as first_page:
        listing = asyncio.create_task(proxied.list(ConfigMap, Scope(namespace)))
        await eventually(lambda: first_page.hits)
        second_page = proxy.answer(410, times=1)
    assert [each.name for each in await listing] == list("abcde")
    assert "continue" in second_page.hits[0].query


async def test_a_watch_brings_changes_after_the_version_of_a_list(client, namespace):
    await client.create(config_map(namespace, "before"))
    listing = await client.list(ConfigMap, Scope(namespace))
    created = await client.create(config_map(namespace))
    await client.patch(ConfigMap, "a", namespace, {"data": {"large": "x" * 900_000}})
    await client.delete(created)
    async with aclosing(client.watch(ConfigMap, Scope(namespace), since=listing.version)) as changes:
        seen = [await anext(changes) for _ in range(3)]
    assert [(change.type, change.object.name) for change in seen] == [
        ("ADDED", "a"),
        ("MODIFIED", "a"),
        ("DELETED", "a"),
    ]


async def test_refusals_have_types_and_the_servers_words(client, namespace):
    class Absent(Resource, api="absent.example/v1"):
        pass

    await client.create(config_map(namespace))
    with pytest.raises(AlreadyExists, match='"a" already exists'):
        await client.create(config_map(namespace))
    with pytest.raises(Invalid, match=r"metadata\.name"):
        await client.create(config_map(namespace, "Not Valid"))
    with pytest.raises(NotFound):
        await client.list(Absent)
    assert await client.find(ConfigMap, "absent", namespace) is None


@pytest.mark.parametrize("name", ["", ".", "..", "a/status", "a?watch=1", "a#", "%61", "a,b=c\\"])
async def test_a_name_never_addresses_anything_but_itself(client, namespace, name):
    await client.create(config_map(namespace))
    with pytest.raises(ApiError):
        await client.delete(config_map(namespace, name))
    assert await client.find(ConfigMap, "a", namespace)


async def test_a_missing_namespace_is_named(client):
    with pytest.raises(Invalid, match="needs a namespace"):
        await client.create(config_map(""))
    with pytest.raises(NotFound, match="needs a namespace"):
        await client.get(ConfigMap, "a")


async def test_apply_owns_only_what_it_declares(client, namespace):
    await client.apply(config_map(namespace, ours="1", dropped="1"))
    await client.apply(config_map(namespace, theirs="1"), field_manager="another")
    assert (await client.apply(config_map(namespace, ours="2"))).data == {"ours": "2", "theirs": "1"}


async def test_discovery_finds_kinds_and_falls_back_to_an_older_version(client):
    class Job(Resource, api="batch/v9", older_versions=("v1",), external=True):
        pass

    api = await client.discovery.find("networking.k8s.io/v1", "IngressClass")
    assert (api.plural, api.namespaced) == ("ingressclasses", False)
    assert await client.discovery.find("absent.example/v1", "Absent") is None
    await client.list(Job)
    assert client.api(Job).version == "v1"


async def test_retry_after_is_honoured_but_not_for_ever(proxied, proxy):
    proxy.answer(503, retry_after=0, times=3)
    assert await proxied.get(Namespace, "default")
    endless = proxy.answer(429, retry_after=0)
    with pytest.raises(ApiError, match="429"):
        await proxied.get(Namespace, "default")
    assert len(endless.hits) == 11


async def test_a_write_whose_reply_is_lost_is_not_sent_again(proxied, proxy, client, namespace):
    proxy.drop_reply()
    with pytest.raises(Unreachable):
        await proxied.create(ConfigMap(metadata=ObjectMeta(generate_name="a", namespace=namespace)))
    assert len((await client.list(ConfigMap, Scope(namespace))).items) == 1


async def test_a_replaced_token_file_needs_no_restart(connect, proxy, tmp_path):
    (tmp_path / "token").write_text("old")
    async with connect({"tokenFile": "token"}, url=proxy.url) as client:
        for token in "old", "new":
            (tmp_path / "token").write_text(token)
            proxy.demand_token(token)
            assert await client.get(Namespace, "default")
        proxy.demand_token("unknown")
        with pytest.raises(Unauthorized):
            await client.get(Namespace, "default")


async def test_fifty_refused_requests_run_the_plugin_once(connect, proxy, plugin):
    async with connect(plugin.user, url=proxy.url) as client:
        for runs, token in enumerate(["old", "new"], 1):
            plugin.issue(token=token)
            proxy.demand_token(token)
            await asyncio.gather(*(client.get(Namespace, "default") for _ in range(50)))
            assert plugin.runs() == runs


async def test_client_certificates_work_and_a_new_one_closes_the_connections(start_plane, connect, plugin, tmp_path):
    authority = Authority.create("clients")
    (tmp_path / "clients.crt").write_bytes(authority.certificate)
    plane = start_plane(apiserver_flags=[f"--client-ca-file={tmp_path / 'clients.crt'}"])
    pair = authority.issue_client("inline", ["ops"])
    inline = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
    async with connect({name: base64.b64encode(pem).decode() for name, pem in inline.items()}, to=plane) as client:
        user = await whoami(client)
        assert (user.username, user.groups[0]) == ("inline", "ops")
    async with connect(plugin.user, to=plane) as client:
        for name in "first", "second":
            pair = authority.issue_client(name)
            plugin.issue(clientCertificateData=pair.certificate.decode(), clientKeyData=pair.key.decode())
            assert (await whoami(client)).username == name
            client.credentials.reject(await client.credentials.current())


async def test_impersonation_reaches_the_server(plane, connect):
    user = {"token": plane.token(), "as": "ann", "as-groups": ["a", "b"], "as-user-extra": {"x.example/y": ["1", "2"]}}
    async with connect(user) as client:
        seen = await whoami(client)
    assert (seen.username, seen.groups[:2], seen.extra) == ("ann", ("a", "b"), {"x.example/y": ("1", "2")})


async def test_the_server_must_prove_its_name_and_its_authority(plane, connect, tmp_path):
    (tmp_path / "other.crt").write_bytes(Authority.create("other").certificate)
    user = {"token": plane.token()}
    for cluster in {"tls_server_name": "other.example"}, {"certificate_authority": "other.crt"}:
        async with connect(user, **cluster) as client:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                await whoami(client)
    async with connect(user, certificate_authority="", insecure_skip_tls_verify=True) as client:
        assert await whoami(client)


async def test_requests_are_tunnelled_through_the_proxy_url(plane, connect):
    greetings = []

    async def pipe(source, sink):
        with suppress(ConnectionError):
            while chunk := await source.read(2**16):
                sink.write(chunk)
        sink.close()

    async def tunnel(reader, writer):
        greetings.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1") as server:
        url = f"http://ann:word@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with connect({"token": plane.token()}, proxy_url=url) as client:
            assert await whoami(client)
    [greeting] = greetings
    assert greeting.startswith(f"CONNECT 127.0.0.1:{plane.port} ")
    assert "Basic YW5uOndvcmQ=" in greeting
    assert plane.token() not in greeting
