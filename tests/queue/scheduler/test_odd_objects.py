"""Nothing that the API server would store may stop the scheduler."""

import pytest

from tests.queue.scheduler.world import FAIR, World, pod_set
from trimtab.queue.api import ClusterQueue, LocalQueue, ResourceFlavor
from trimtab.queue.config.sections import AdmissionFairSharing, Duration, File
from trimtab.queue.scheduler import reports

BEYOND_A_FLOAT = "1e400"
PREEMPTION = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}


def requiring(operator, values):
    term = {"matchExpressions": [{"key": "size", "operator": operator, "values": values}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize("config", [None, FAIR])
@pytest.mark.parametrize(
    "odd",
    [
        pod_set(BEYOND_A_FLOAT),
        pod_set("1e300", count=2**31 - 1, min_count=1),
        pod_set(1, overhead={"cpu": BEYOND_A_FLOAT}),
        pod_set(1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": ["a", "list"]}]),
        pod_set(1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": {"a": "map"}}]),
        pod_set(1, affinity=requiring("Gt", ["many"])),
        pod_set(1, affinity=requiring("Gt", [])),
        pod_set(1, affinity=requiring("Near", ["1"])),
    ],
)
def test_an_odd_pod_set_waits_with_a_reason_and_holds_nobody_up(config, odd):
    world = World(config)
    world.queue("q", 2, cohortName="all", preemption=PREEMPTION)
    world.edit(ResourceFlavor, "default", nodeLabels={"size": "1"})
    world.submit("odd", "q", odd, priority=1)
    world.start("plain", "q", 1)
    assert world.running == {"plain"}
    assert world.reason("odd").message


@pytest.mark.parametrize("config", [None, FAIR])
@pytest.mark.parametrize("quota", [BEYOND_A_FLOAT, (0, BEYOND_A_FLOAT), (BEYOND_A_FLOAT, 0, BEYOND_A_FLOAT)])
def test_a_vast_quota_is_as_good_as_no_limit(config, quota):
    world = World(config)
    world.cohort("all", 2)
    world.queue("vast", {"default": {"cpu": quota}}, cohortName="all", preemption=PREEMPTION)
    world.queue("small", {"default": {"cpu": (0, 1)}}, cohortName="all", preemption=PREEMPTION)
    world.start("one", "vast", 1)
    world.start("two", "small", 1)
    world.submit("three", "small", 1)
    world.settle()
    assert world.running == {"one", "two"}
    assert reports.of_cluster_queue(world.objects[ClusterQueue, "vast"], world.scheduler).admitted_workloads == 1


def test_a_vast_weight_is_a_weight():
    minute = Duration(minutes=1)
    by_usage = AdmissionFairSharing(usage_half_life_time=minute, usage_sampling_interval=minute)
    world = World(File(fair_sharing=FAIR.fair_sharing, admission_fair_sharing=by_usage))
    world.cohort("all", 1, fairSharing={"weight": BEYOND_A_FLOAT})
    world.queue("q", 0, cohortName="all", preemption=PREEMPTION, fairSharing={"weight": BEYOND_A_FLOAT})
    world.edit(LocalQueue, "q", fairSharing={"weight": BEYOND_A_FLOAT})
    world.start("first", "q", 1)
    world.submit("second", "q", 1, priority=1)
    world.settle()
    assert world.running == {"second"}
