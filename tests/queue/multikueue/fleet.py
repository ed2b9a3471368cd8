"""A manager and two workers: three API servers, each with an operator of its own."""

import base64
import json
import sys
from contextlib import suppress

from tests.conformance.queue.kinds import KINDS
from trimtab import KubeError, NotFound
from trimtab.local.ports import fetch, free_port
from trimtab.local.process import Process
from trimtab.queue.jobs.frameworks import BUILT_IN

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
QUEUE_NAME = "kueue.x-k8s.io/queue-name"
LOST_SECONDS = 4
WORKERS = ("east", "west")
CONFIGURATION = {
    "integrations": {"frameworks": [each.name for each in BUILT_IN]},
    "multiKueue": {
        "workerLostTimeout": f"{LOST_SECONDS}s",
        "externalFrameworks": [{"name": "Render.v1.studio.example"}],
    },
}
_GROUPS = {
    **{api.plural: f"/apis/{api.api_version}" for api in KINDS.values() if api.group},
    "renders": "/apis/studio.example/v1",
    "provisioningrequests": "/apis/autoscaling.x-k8s.io/v1",
    **dict.fromkeys(("pods", "podtemplates", "secrets", "namespaces"), "/api/v1"),
}
POD = {
    "restartPolicy": "Never",
    "containers": [{"name": "main", "image": "example.invalid/work", "resources": {"requests": {"cpu": "1"}}}],
}


def open_crd(api, kind):
    group, version = api.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


def flattened(plane, kubeconfig):
    """With the certificate authority written out, as a worker's kubeconfig must have it."""
    return plane.kubectl("config", "view", "--flatten", f"--kubeconfig={kubeconfig}").encode()


def condition(obj, type):
    found = [each for each in obj.get("status", {}).get("conditions", ()) if each["type"] == type]
    return (found[0]["status"], found[0].get("reason")) if found else None


class Member:
    """One cluster."""

    def __init__(self, plane, directory, configuration):
        self.plane = plane
        self.operator = Process("trimtab", directory)
        self._directory = directory
        self._metrics_port = free_port()
        self.configure(configuration)

    def configure(self, configuration):
        """For the next start."""
        head = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
        head["metrics"] = {"bindAddress": f"127.0.0.1:{self._metrics_port}"}
        head["leaderElection"] = {"leaderElect": False}
        (self._directory / "config.json").write_text(json.dumps(head | configuration))

    def start(self):
        command = [sys.executable, "-m", "trimtab", "run", "queue", "--config", self._directory / "config.json"]
        env = {"KUBECONFIG": str(self.plane.subject_kubeconfig), "XDG_STATE_HOME": str(self._directory / "state")}
        self.operator.start(command, env=env)

    def wait_for_webhooks(self):
        def suspends():
            with suppress(KubeError):
                job = {
                    "metadata": {"name": "probe", "labels": {QUEUE_NAME: "any"}},
                    "spec": {"template": {"spec": POD}},
                }
                made = self.plane.request("POST", "/apis/batch/v1/namespaces/default/jobs?dryRun=All", job)
                return made["spec"]["suspend"]
            return False

        self.operator.wait_until(suspends)

    def metrics(self):
        return fetch(self._metrics_port, "/metrics")

    def call(self, method, plural, name="", body=None, namespace=""):
        scope = f"/namespaces/{namespace}" if namespace else ""
        return self.plane.request(method, f"{_GROUPS.get(plural, KUEUE)}{scope}/{plural}/{name}".rstrip("/"), body)

    def create(self, kind, name, namespace="", metadata=None, **fields):
        plural = f"{kind.lower()}s"
        api = _GROUPS.get(plural, KUEUE).split("/", 2)[2]
        body = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}
        return self.call("POST", plural, body=body, namespace=namespace)

    def add_worker(self, name, kubeconfig):
        self.create("Secret", name, "kueue-system", data={"kubeconfig": base64.b64encode(kubeconfig).decode()})
        self.create("MultiKueueCluster", name, spec={"clusterSource": {"kubeConfig": {"location": name}}})

    def add_check(self, name, clusters):
        self.create("MultiKueueConfig", name, spec={"clusters": clusters})
        parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": name}
        self.create(
            "AdmissionCheck", name, spec={"controllerName": "kueue.x-k8s.io/multikueue", "parameters": parameters}
        )


class Tenant:
    """A namespace on one cluster, with a ClusterQueue of the same name."""

    def __init__(self, member, name, cpus, checks=()):
        self.member, self.name = member, name
        member.create("Namespace", name)
        strategy = (
            {"admissionChecksStrategy": {"admissionChecks": [{"name": each} for each in checks]}} if checks else {}
        )
        member.create("ClusterQueue", name, spec={"namespaceSelector": {}, **_quota(cpus), **strategy})
        self.create("LocalQueue", "main", spec={"clusterQueue": name})

    def set_quota(self, cpus):
        self.member.call("PATCH", "clusterqueues", self.name, {"spec": _quota(cpus)})

    def create(self, kind, name, metadata=None, **fields):
        return self.member.create(kind, name, self.name, metadata, **fields)

    def submit(self, kind, name, spec, labels=None, annotations=None):
        metadata = {"labels": {QUEUE_NAME: "main", **(labels or {})}, "annotations": annotations or {}}
        return self.create(kind, name, metadata, spec=spec)

    def submit_job(self, name, annotations=None, **spec):
        return self.submit("Job", name, {"template": {"spec": POD}, **spec}, annotations=annotations)

    def get(self, plural, name):
        return self.member.call("GET", plural, name, namespace=self.name)

    def all(self, plural):
        return self.member.call("GET", plural, namespace=self.name)["items"]

    def names(self, plural):
        return sorted(each["metadata"]["name"] for each in self.all(plural))

    def patch(self, plural, name, body):
        return self.member.call("PATCH", plural, name, body, self.name)

    def delete(self, plural, name):
        with suppress(NotFound):
            self.member.call("DELETE", plural, name, {"propagationPolicy": "Background"}, self.name)

    def workload(self):
        return next(iter([each for each in self.all("workloads") if not condition(each, "Finished")]), None) or {}

    def set_active(self, active):
        self.patch("workloads", self.workload()["metadata"]["name"], {"spec": {"active": active}})

    def check(self):
        return self.workload()["status"]["admissionChecks"][0]

    def running(self):
        """The Job of each pod that the Job controller has made and not deleted."""
        pods = (pod["metadata"] for pod in self.all("pods"))
        return sorted(pod["labels"]["job-name"] for pod in pods if "deletionTimestamp" not in pod)

    def set_phase(self, phase):
        for name in self.names("pods"):
            self.patch("pods", f"{name}/status", {"status": {"phase": phase}})


def _quota(cpus):
    flavor = {"name": "plain", "resources": [{"name": "cpu", "nominalQuota": cpus}]}
    return {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}]}
