"""The operator with only the rights that `trimtab manifests eventing` gives it."""

from tests.conformance.eventing.stage import Stage
from tests.installed import install
from trimtab.testing import eventually


async def test_the_manifests_apply_to_a_bare_cluster_and_their_rights_are_enough(start_plane):
    plane = start_plane()
    account = await install(plane, "eventing")
    async with Stage(plane) as stage:
        await stage.start(KUBECONFIG=str(account))
        case = await stage.player(labels={"eventing.knative.dev/injection": "enabled"})
        await case.step_create("Service/shop", spec={"ports": [{"port": 80}]})
        service = {"apiVersion": "v1", "kind": "Service", "name": "shop"}
        broker = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "second"}
        await case.step_brokers({"second": {}, "unused": {}})
        await case.step_triggers(
            {
                "service": {"broker": "unused", "subscriber": {"ref": service}},
                "onwards": {"subscriber": {"ref": broker}},
                "a": {"broker": "second"},
            }
        )
        await case.play([{"answer": {"a": [400]}}, {"send": [{"id": "e1"}]}, {"received": {"a": ["e1"]}, "stays": 0}])
        await eventually(lambda: "EventsParked" in plane.kubectl("get", "events", "-n", case.namespace))
        await case.step_delete("Trigger/a")
        await eventually(lambda: "events are dropped" in stage.process.output())
        assert "forbidden" not in stage.process.output().lower()
