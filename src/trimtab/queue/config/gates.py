"""What each of Kueue's feature gates means here. A gate is in exactly one of the three tables."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches


def _gates(default: bool, names: str) -> dict[str, bool]:
    return dict.fromkeys(names.split(), default)


HONOURED = _gates(
    False, "DisableWaitForPodsReady FastQuotaReleaseInPodIntegration ShortWorkloadNames WorkloadPriorityClassDefaulting"
) | _gates(
    True,
    """
    AdmissionFairSharing FinishOrphanedWorkloads LocalQueueMetrics MetricForWorkloadCreationLatency MetricsForCohorts
    ManagedJobsNamespaceSelectorAlwaysRespected QuotaCheckStrategy TLSOptions VisibilityOnDemand
    AssignQueueLabelsForPods ElasticJobsViaWorkloadSlices PartialAdmission ReclaimablePods TopologyAwareScheduling
    TASFailedNodeReplacement TASFailedNodeReplacementFailFast TASProfileMixed TASReplaceNodeOnNodeTaints
    TASReplaceNodeOnPodTermination
    MultiKueue MultiKueueAdaptersForCustomJobs MultiKueueIncrementalDispatcherConfig
    MultiKueueIncrementalDispatcherRespectConfigOrder MultiKueueRemoteSpecSync CleanupProvisioningRequestsOnEviction
    """,
)
"""Both values work as they do in Kueue. These are the defaults."""

FIXED = _gates(
    True,
    """
    AdmissionGatedBy ConfigurableResourceTransformations
    DeferRayServiceFinalizationForRedisCleanup FairSharingPreemptWithinNominal
    FairSharingPrioritizeNonBorrowing FlavorFungibility HierarchicalCohorts LendingLimit LocalQueueDefaulting
    LWSImmutableGroupSize ManagedJobsNamespaceSelector
    ObjectRetentionPolicies PodIntegrationValidateGroupOwner PrioritySortingWithinCohort
    PropagateBatchJobLabelsToWorkload SkipFinalizersForPodsSuspendedByParent
    SkipReassignmentForPodOwnedWorkloads TASValidateWorkloadSliceSize ValidateRayAndSparkJobUpdates
    WorkloadIdentifierAnnotations WorkloadValidateResourcesAreNonNegative WorkloadValidationForPodSetMetadata
    TASHandleOverlappingFlavors TASMultiLayerTopology
    KueueDRAIntegration KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices
    KueueDRARejectWorkloadsWhenDRADisabled
    MultiKueueRedoAdmissionOnEvictionInWorker MultiKueueWaitForWorkloadAdmitted
    """,
) | _gates(
    False,
    """
    ConcurrentAdmission CustomMetricLabels DynamicResourceAllocation ElasticJobsViaWorkloadSlicesWithTAS
    FailureRecoveryPolicy FlavorFungibilityImplicitPreferenceDefault
    KueueDRAIntegrationConsumableCapacity MultiKueueAllowInsecureKubeconfigs MultiKueueClusterProfile
    MultiKueueKubeConfigPathValidation MultiKueueManagerQuotaAutomation MultiKueueOrchestratedPreemption
    PrioritizePreemptorWorkloads PriorityBoost RejectUpdatesToCQWithInvalidOnFlavors SchedulerLibraryIntegration
    SchedulerTimestampPreemptionBuffer TASBalancedPlacement
    TASProfileLeastFreeCapacity TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred
    UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability
    """,
)
"""Only this value, which is Kueue's default, is implemented. The other is refused."""

WITHOUT_MEANING = frozenset(
    _gates(
        True,
        # These tune Kueue's internals.
        """
        ExposeFlavorsInLocalQueue FlavorFungibilityPreserveScanProgress RecomputeAssignmentUponPreemptionTargetsOverlap
        RemoveFinalizersWithStrictPatch SanitizePodSets SchedulerLongRequeueInterval SchedulingEquivalenceHashing
        SkipAncestorCheckForDeletedWorkloads TASCacheNodeMatchResults TASCacheTopologyTree TASCachingRemainingResources
        TASAssignmentsEncodingByHostnamePrefix TASRecomputeAssignmentWithinSchedulingCycle
        SparkApplicationIntegration VectorizedResourceRequests WorkloadRequestUseMergePatch
        MultiKueueBatchJobWithManagedBy ProvisioningACC
        """,
    )
)
"""Either value is accepted, and logged as having no effect."""


def faults(given: Mapping[str, bool]) -> Iterator[str]:
    for name, value in given.items():
        if FIXED.get(name, value) != value:
            yield f"featureGates.{name}: only {str(FIXED[name]).lower()} is implemented"
        elif name not in (known := {*HONOURED, *FIXED, *WITHOUT_MEANING}):
            hint = "".join(f"; did you mean {close}?" for close in get_close_matches(name, known, 1))
            yield f"featureGates: there is no gate {name!r}{hint}"
