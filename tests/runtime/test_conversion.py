from contextlib import suppress

import pytest

from tests.runtime.lamp_kit import LAMPS, Lamps
from trimtab import Api, ApiError, Client, Forbidden, NotFound, load_credentials
from trimtab.testing import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def lamps(plane, namespace):
    lamps = Lamps(plane, namespace)
    yield lamps
    # Left behind, its dead conversion webhook would have the shared server retry for ever.
    plane.request("PATCH", f"{CRDS}/lamps.{lamps.group}", {"spec": {"conversion": None}})


async def started(trimtab_run, lamps):
    process = trimtab_run(LAMPS, env=lamps.env)
    await eventually(lambda: '"msg":"leading"' in process.output())
    return process


async def test_an_old_version_is_written_and_the_new_one_read_and_back(lamps, trimtab_run):
    await started(trimtab_run, lamps)
    lamps.create("v1", "a", color="red")
    assert lamps.get("v2", "a")["spec"] == {"colour": "red"}
    await eventually(lambda: lamps.status("v1", "a", "showing"), equals="red")
    lamps.plane.request("PATCH", lamps.path("v2", "a"), {"spec": {"colour": "blue"}})
    assert lamps.get("v1", "a")["spec"] == {"color": "blue"}


async def test_a_cold_start_serves_conversion_before_it_needs_its_cache(lamps, trimtab_run, plane):
    first = await started(trimtab_run, lamps)
    crd = plane.request("GET", f"{CRDS}/lamps.{lamps.group}")
    first.stop()
    versions = [version | {"storage": version["name"] == "v1"} for version in crd["spec"]["versions"]]
    plane.request("PATCH", f"{CRDS}/lamps.{lamps.group}", {"spec": {"versions": versions, "conversion": None}})
    for kind in ("mutating", "validating"):
        plane.kubectl("delete", f"{kind}webhookconfiguration", f"trimtab-{lamps.namespace}")
    await eventually(lambda: lamps.create("v1", "stored-old", color="red"))
    nowhere = {"clientConfig": {"service": {"namespace": "none", "name": "none"}}, "conversionReviewVersions": ["v1"]}
    conversion = {"strategy": "Webhook", "webhook": nowhere}
    plane.request("PATCH", f"{CRDS}/lamps.{lamps.group}", {"spec": {"conversion": conversion}})

    await started(trimtab_run, lamps)
    await eventually(lambda: lamps.status("v2", "stored-old", "shown"), equals="red")
    assert plane.request("GET", f"{CRDS}/lamps.{lamps.group}")["spec"]["versions"] == versions


async def test_on_a_crd_with_only_the_old_version_the_client_converts(lamps, trimtab_run, plane):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "Lamp", "plural": "lamps"}
    spec = {"group": lamps.group, "scope": "Namespaced", "names": names, "versions": [version]}
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    plane.apply(header | {"metadata": {"name": f"lamps.{lamps.group}"}, "spec": spec})
    await started(trimtab_run, lamps)

    with pytest.raises(Forbidden, match="black gives no light"):
        lamps.create("v1", "dark", color="BLACK")
    assert lamps.create("v1", "a", color="RED", unknown="kept")["spec"] == {"color": "red", "unknown": "kept"}
    await eventually(lambda: lamps.status("v1", "a", "showing"), equals="red")
    assert lamps.get("v1", "a")["spec"] == {"color": "red", "unknown": "kept"}
    child = plane.request("GET", f"/api/v1/namespaces/{lamps.namespace}/configmaps/a")
    assert child["metadata"]["ownerReferences"][0]["apiVersion"] == f"{lamps.group}/v1"
    with pytest.raises(NotFound):
        lamps.get("v2", "a")


async def test_a_replica_takes_the_webhooks_back_when_a_later_one_has_ended(lamps, trimtab_run):
    await started(trimtab_run, lamps)
    visitor = trimtab_run(LAMPS, env=lamps.env)
    await eventually(lambda: '"msg":"ready"' in visitor.output())
    visitor.kill()

    def accepted():
        with suppress(ApiError):
            return lamps.create("v1", "a", color="RED")["spec"]

    await eventually(accepted, equals={"color": "red"})


async def test_the_newest_version_is_chosen_though_discovery_shows_an_older_one_first(lamps, trimtab_run, proxy):
    await started(trimtab_run, lamps)
    api = Api(lamps.group, "v2", "Lamp", "lamps", older_versions=("v1",))
    await eventually(lambda: lamps.plane.request("GET", f"/apis/{lamps.group}/v1"))
    proxy.answer(404, path=f"^/apis/{lamps.group}/v2$")
    async with Client(load_credentials(proxy.kubeconfig)) as client:
        assert await client.discovery.find(api.api_version, "Lamp") is None
        assert (await client.discovery.choose(api)).version == "v2"
