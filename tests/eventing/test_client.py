"""No Service leads anywhere on a test's API server, so a stand-in plays its proxy."""

import json

from aiohttp import web

from trimtab import Client, listening, load_credentials
from trimtab.eventing.access import HEADER
from trimtab.eventing.api.kinds import CLASS_ANNOTATION, OUR_CLASS, Broker
from trimtab.eventing.client import BrokerClient
from trimtab.eventing.compose import compose
from trimtab.eventing.security.verifier import TOKEN_HEADER
from trimtab.kube.model import convert

BROKER = {
    "metadata": {"namespace": "shop", "name": "default", "annotations": {CLASS_ANNOTATION: OUR_CLASS}},
    "status": {"address": {"url": "http://broker-ingress.system.svc.cluster.local/shop/default"}},
}
PROXY = "/api/v1/namespaces/system/services/broker-ingress:80/proxy/shop/default"


async def test_a_broker_inside_a_cluster_is_reached_through_the_api_server(tmp_path):
    proxied, tokens = [], []

    async def api_server(request):
        if request.method == "PATCH":
            return web.json_response(BROKER)
        proxied.append((request.path_qs, request.headers.get("ce-id"), await request.read()))
        tokens.append(request.headers.get(TOKEN_HEADER))
        if len(proxied) == 2:
            return web.Response(status=403, text=f"no proof in {HEADER} yet")
        return web.json_response({"a": 3} if HEADER in request.headers else {})

    async with listening("an API server", api_server, "127.0.0.1", 0) as port:
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        }
        (kubeconfig := tmp_path / "config").write_text(json.dumps(config))
        async with Client(load_credentials(kubeconfig)) as client:
            broker = BrokerClient(client, convert(BROKER, Broker))
            await broker.send(compose({"type": "t", "id": "e1"}, b"data"))
            assert await broker.replay("a") == {"a": 3}
            secure = {"address": {"url": BROKER["status"]["address"]["url"].replace("http", "https"), "audience": "a"}}
            broker = BrokerClient(client, convert(BROKER | {"status": secure}, Broker))
            await broker.send(compose({"type": "t", "id": "e2"}, b""), "token")
    assert proxied.pop() == (PROXY.replace("broker-ingress:80", "https:broker-ingress:443"), "e2", b"")
    assert tokens == [None, None, None, "token"]
    assert proxied == [(PROXY, "e1", b"data"), *[(f"{PROXY}/replay?trigger=a", None, b"")] * 2]
