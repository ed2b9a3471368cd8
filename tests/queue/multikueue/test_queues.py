"""Which ClusterQueues can dispatch their jobs."""

import pytest

from tests.queue.scheduler.world import World
from trimtab.queue.api import AdmissionCheck, ClusterQueue, ResourceFlavor, keys
from trimtab.queue.scheduler import reports

CONTROLLERS = {
    "east": keys.MULTIKUEUE_CONTROLLER,
    "west": keys.MULTIKUEUE_CONTROLLER,
    "nodes": keys.PROVISIONING_CONTROLLER,
    "budget": "example.com/budget",
}


def with_checks(rules):
    world = World()
    strategy = {"admissionChecks": [{"name": name, "onFlavors": flavors} for name, flavors in rules.items()]}
    world.queue("q", {"spot": {"cpu": 1}, "gpu": {"cpu": 1}}, admissionChecksStrategy=strategy)
    for name, controller in CONTROLLERS.items():
        active = {"type": "Active", "status": "True", "reason": "Active", "lastTransitionTime": world.time}
        world.add(AdmissionCheck, name, spec={"controllerName": controller}, status={"conditions": [active]})
    return world


def reason(world):
    return reports.of_cluster_queue(world.objects[ClusterQueue, "q"], world.scheduler).conditions[0].reason


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"east": [], "budget": ["gpu"]}, "Ready"),
        ({"east": ["gpu", "spot"]}, "Ready"),
        ({"nodes": ["gpu"]}, "Ready"),
        ({"east": [], "west": []}, "MultipleMultiKueueAdmissionChecks"),
        ({"east": ["gpu"]}, "MultiKueueAdmissionCheckAppliedPerFlavor"),
        ({"east": [], "nodes": ["gpu"]}, "MultiKueueWithProvisioningRequest"),
    ],
)
def test_a_queue_dispatches_all_its_jobs_through_one_check_or_admits_none(rules, expected):
    world = with_checks(rules)
    world.submit("w", "q", 1)
    world.settle()
    assert (reason(world), world.running) == (expected, {"w"} if expected == "Ready" else set())


@pytest.mark.parametrize(("check", "expected"), [("east", "Ready"), ("budget", "TopologyNotFound")])
def test_only_the_workers_need_a_flavors_topology(check, expected):
    world = with_checks({check: []})
    for flavor in ("spot", "gpu"):
        world.edit(ResourceFlavor, flavor, topologyName="racks", nodeLabels={"pool": flavor})
    world.submit("w", "q", 1)
    world.settle()
    assert (reason(world), world.running) == (expected, {"w"} if expected == "Ready" else set())
