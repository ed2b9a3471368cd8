"""One job of each framework, with the statuses that its controller would give it."""

from dataclasses import dataclass, field

SINCE = "2025-01-01T00:00:00Z"


def pod(container="main", cpu="1", **spec):
    """A template with things of the user's own that an admission must not disturb."""
    return {
        "metadata": {"labels": {"app": "mine"}},
        "spec": {
            "containers": [{"name": container, "image": "none:1", "resources": {"requests": {"cpu": cpu}}}],
            "tolerations": [{"key": "example.com/mine", "operator": "Exists"}],
            "restartPolicy": "Never",
            **spec,
        },
    }


def conditions(type, status="True"):
    return {
        "conditions": [{"type": type, "status": status, "reason": type, "message": "", "lastTransitionTime": SINCE}]
    }


@dataclass(frozen=True)
class Sample:
    spec: dict
    pod_sets: dict
    """The number of pods in each pod set."""
    busy: dict
    idle: dict
    done: dict | None
    """None for a kind that never ends."""
    needs: list = field(default_factory=list)


def training(replicas_field, container, *types):
    replicas = {name: {"replicas": 2 if name == "Worker" else 1, "template": pod(container)} for name in types}
    return Sample(
        {replicas_field: replicas},
        {name.lower(): each["replicas"] for name, each in replicas.items()},
        busy={"conditions": [], "replicaStatuses": {"Worker": {"active": 2}}},
        idle={"replicaStatuses": {"Worker": {"active": 0}}},
        done=conditions("Succeeded"),
    )


def job_counts(field, name, active):
    return {field: [{"name": name, "active": active, "ready": 0, "succeeded": 0, "failed": 0, "suspended": 0}]}


def wrapped(name, spec):
    return {"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}}


RAY_CLUSTER = {
    "headGroupSpec": {"rayStartParams": {}, "template": pod()},
    "workerGroupSpecs": [
        {
            "groupName": "Small",
            "replicas": 2,
            "minReplicas": 1,
            "maxReplicas": 9,
            "rayStartParams": {},
            "template": pod(),
        }
    ],
}
SPARK_ROLE = {"coreRequest": "1", "memory": "512m", "labels": {"app": "mine"}}
TRAINING_RUNTIME = {
    "mlPolicy": {"numNodes": 1, "torch": {}},
    "template": {
        "spec": {
            "replicatedJobs": [
                {
                    "name": "node",
                    "template": {
                        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
                        "spec": {"template": pod("node")},
                    },
                }
            ]
        }
    },
}

SAMPLES = {
    "Job": Sample(
        {"parallelism": 2, "completions": 5, "template": pod()},
        {"main": 2},
        busy={"active": 2, "startTime": SINCE},
        idle={"active": 0},
        done={
            "startTime": SINCE,
            "completionTime": SINCE,
            "conditions": conditions("SuccessCriteriaMet")["conditions"] + conditions("Complete")["conditions"],
        },
    ),
    "JobSet": Sample(
        {"replicatedJobs": [{"name": "a", "replicas": 2, "template": {"spec": {"parallelism": 2, "template": pod()}}}]},
        {"a": 4},
        busy=job_counts("replicatedJobsStatus", "a", 2),
        idle=job_counts("replicatedJobsStatus", "a", 0),
        done=conditions("Completed"),
    ),
    "PyTorchJob": training("pytorchReplicaSpecs", "pytorch", "Master", "Worker"),
    "TFJob": training("tfReplicaSpecs", "tensorflow", "Chief", "PS", "Worker", "Evaluator"),
    "XGBoostJob": training("xgbReplicaSpecs", "xgboost", "Master", "Worker"),
    "PaddleJob": training("paddleReplicaSpecs", "paddle", "Master", "Worker"),
    "JAXJob": training("jaxReplicaSpecs", "jax", "Worker"),
    "MPIJob": training("mpiReplicaSpecs", "mpi", "Launcher", "Worker"),
    "TrainJob": Sample(
        {
            "runtimeRef": {"name": "torch", "kind": "TrainingRuntime", "apiGroup": "trainer.kubeflow.org"},
            "trainer": {"numNodes": 3, "resourcesPerNode": {"requests": {"cpu": "500m"}}},
        },
        {"node": 3},
        busy=job_counts("jobsStatus", "node", 1),
        idle=job_counts("jobsStatus", "node", 0),
        done=conditions("Complete"),
        needs=[("TrainingRuntime", "torch", TRAINING_RUNTIME)],
    ),
    "RayCluster": Sample(
        RAY_CLUSTER, {"head": 1, "small": 2}, busy={"state": "ready"}, idle={"state": "suspended"}, done=None
    ),
    "RayJob": Sample(
        {
            "shutdownAfterJobFinishes": True,
            "submissionMode": "K8sJobMode",
            "submitterPodTemplate": pod(),
            "rayClusterSpec": RAY_CLUSTER,
        },
        {"head": 1, "small": 2, "submitter": 1},
        busy={"jobDeploymentStatus": "Running"},
        idle={"jobDeploymentStatus": "Suspended"},
        done={"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
    ),
    "RayService": Sample(
        {"rayClusterConfig": RAY_CLUSTER},
        {"head": 1, "small": 2},
        busy=conditions("Ready"),
        idle=conditions("Ready", "False"),
        done=None,
    ),
    "AppWrapper": Sample(
        {"components": [wrapped("one", {"template": pod()}), wrapped("two", {"parallelism": 3, "template": pod()})]},
        {"a-0": 1, "a-1": 3},
        busy=conditions("QuotaReserved"),
        idle=conditions("QuotaReserved", "False"),
        done={"phase": "Succeeded"},
    ),
    "SparkApplication": Sample(
        {
            "type": "Scala",
            "mode": "cluster",
            "sparkVersion": "4.0.0",
            "mainApplicationFile": "local:///app.jar",
            "driver": SPARK_ROLE,
            "executor": SPARK_ROLE | {"instances": 2},
        },
        {"driver": 1, "executor": 2},
        busy={"applicationState": {"state": "RUNNING"}, "driverInfo": {}},
        idle={"applicationState": {"state": "SUSPENDED"}},
        done={"applicationState": {"state": "COMPLETED"}},
    ),
}
