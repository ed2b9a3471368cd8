"""A Configuration that spells out the gates as Kueue 0.14 had them."""

import pytest

from tests.queue.jobs.samples import pod
from tests.queue.jobs.site import Team, queue_operator
from trimtab.testing import eventually

ON = """
ConfigurableResourceTransformations ExposeFlavorsInLocalQueue FlavorFungibility HierarchicalCohorts LendingLimit
LocalQueueDefaulting ManagedJobsNamespaceSelector MultiKueue ObjectRetentionPolicies PartialAdmission
PrioritySortingWithinCohort PropagateBatchJobLabelsToWorkload ProvisioningACC ReclaimablePods SanitizePodSets
TASFailedNodeReplacement TASFailedNodeReplacementFailFast TASReplaceNodeOnPodTermination TopologyAwareScheduling
VisibilityOnDemand
"""
OFF = """
AdmissionFairSharing DynamicResourceAllocation ElasticJobsViaWorkloadSlices
FlavorFungibilityImplicitPreferenceDefault LocalQueueMetrics ManagedJobsNamespaceSelectorAlwaysRespected
MultiKueueAdaptersForCustomJobs MultiKueueAllowInsecureKubeconfigs MultiKueueBatchJobWithManagedBy
TASProfileLeastFreeCapacity TASProfileMixed WorkloadRequestUseMergePatch
"""
GATES = dict.fromkeys(ON.split(), True) | dict.fromkeys(OFF.split(), False)


@pytest.fixture
def plane(start_plane):
    return start_plane()


async def test_only_a_job_that_names_its_queue_is_queued_outside_the_managed_namespaces(plane):
    managed = {"matchLabels": {"kueue.openshift.io/managed": "true"}}
    settings = {"featureGates": GATES, "managedJobsNamespaceSelector": managed, "manageJobsWithoutQueueName": True}
    with queue_operator(plane, ["batch/job"], **settings):
        team = Team(plane, "default").set_up()
        team.create("Job", "unnamed", {"template": pod()})
        team.submit("Job", "named", {"suspend": True, "template": pod()})
        await eventually(lambda: team.get("Job", "named")["spec"]["suspend"], equals=False)
        assert team.stages() == ["Admitted"]
        assert team.get("Job", "unnamed")["spec"]["suspend"] is False
