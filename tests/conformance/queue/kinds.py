"""The kinds that a scenario can name."""

from trimtab.kube.resource import Api, Resource

KUEUE = "kueue.x-k8s.io/v1beta2"
TRAINER = "trainer.kubeflow.org/v1alpha1"

# Other projects' kinds, installed as CRDs without a schema.
STUBS = {
    "PipelineRun": "tekton.dev/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "RayService": "ray.io/v1",
    **dict.fromkeys(["TFJob", "XGBoostJob", "PaddleJob", "JAXJob"], "kubeflow.org/v1"),
    **dict.fromkeys(["TrainJob", "TrainingRuntime", "ClusterTrainingRuntime"], TRAINER),
    "AppWrapper": "workload.codeflare.dev/v1beta2",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
}
JOBS = {kind: version for kind, version in STUBS.items() if not kind.endswith("Runtime")}
JOBS |= {"Job": "batch/v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1", "Pod": "v1"}
NAMESPACED = JOBS | {"Workload": KUEUE, "LocalQueue": KUEUE, "LimitRange": "v1", "TrainingRuntime": TRAINER}
CLUSTER_WIDE = {
    "ClusterTrainingRuntime": TRAINER,
    **dict.fromkeys(
        ["ClusterQueue", "Cohort", "AdmissionCheck", "ResourceFlavor", "Topology", "WorkloadPriorityClass"], KUEUE
    ),
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "Node": "v1",
    "Namespace": "v1",
}
KINDS: dict[str, Api] = {
    kind: type(Resource)(kind, (Resource,), {}, api=version, namespaced=kind in NAMESPACED).api
    for kind, version in (NAMESPACED | CLUSTER_WIDE).items()
}
ALWAYS_OBSERVED = ["Workload", "ClusterQueue", *(kind for kind in JOBS if kind != "PipelineRun")]


def url(kind, namespace=None, name=""):
    api = KINDS[kind]
    root = f"/apis/{api.api_version}" if api.group else "/api/v1"
    scope = f"/namespaces/{namespace}" if namespace and api.namespaced else ""
    return f"{root}{scope}/{api.plural}/{name}".rstrip("/")


def url_of(kind, obj):
    return url(kind, obj["metadata"].get("namespace"), obj["metadata"]["name"])


def manifest(kind, body):
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, **body}


def stub_crd(kind):
    api = KINDS[kind]
    version = {
        "name": api.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": api.resource, "annotations": {"api-approved.kubernetes.io": "unapproved, a stub"}},
        "spec": {
            "group": api.group,
            "scope": "Namespaced" if api.namespaced else "Cluster",
            "names": {"kind": kind, "plural": api.plural},
            "versions": [version],
        },
    }
