"""A cluster with the queue operator on it, as the tests of job frameworks use it."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.conformance.queue.kinds import STUBS, manifest, stub_crd, url
from trimtab.kube.errors import KubeError, NotFound
from trimtab.kube.yaml import read_documents
from trimtab.local.process import Process
from trimtab.testing import eventually

KUEUE = "kueue.x-k8s.io/"
QUEUE = f"{KUEUE}queue-name"
ZONE = {"example.com/zone": "east"}
SPOT = {"key": "example.com/spot", "operator": "Exists"}


def install_frameworks(plane, kinds=tuple(STUBS)):
    """The published CRDs in the folder `$TRIMTAB_FRAMEWORK_CRDS`, or else stubs without a schema."""
    if not (folder := os.environ.get("TRIMTAB_FRAMEWORK_CRDS")):
        plane.apply(*map(stub_crd, kinds))
        return
    published = {
        crd["spec"]["names"]["kind"]: crd for file in Path(folder).glob("*.yaml") for crd in read_documents(file)
    }
    for kind in kinds:
        published[kind]["spec"].pop("conversion", None)  # its webhook is not running
        plane.apply(published[kind])


def write_config(plane, frameworks, **config):
    file = plane.directory / "config.yaml"
    defaults = {"integrations": {"frameworks": frameworks}, "leaderElection": {"leaderElect": False}}
    file.write_text(json.dumps({"apiVersion": f"config.{KUEUE}v1beta2", "kind": "Configuration"} | defaults | config))
    return file


@contextmanager
def queue_operator(plane, frameworks, *plugins, env=None, **config):
    """Runs `trimtab run queue` until the block ends. Its webhooks stay registered, as after a crash."""
    file = write_config(plane, frameworks, **config)
    process = Process("queue", plane.directory)
    own = {"KUBECONFIG": str(plane.subject_kubeconfig), "XDG_STATE_HOME": str(plane.directory)}
    command = [sys.executable, "-m", "trimtab", "run", "queue", *map(str, plugins), "--config", str(file)]
    process.start(command, env=own | (env or {}), cwd=Path.cwd())
    try:
        process.wait_until(lambda: _refuses_bad_jobs(plane))
        yield process
    finally:
        process.stop()


def _refuses_bad_jobs(plane):
    name, labels = "managed-probe", {"kueue.openshift.io/managed": "true"}
    plane.apply(manifest("Namespace", {"metadata": {"name": name, "labels": labels}}))
    template = {"spec": {"containers": [{"name": "main", "image": "none"}], "restartPolicy": "Never"}}
    job = {"metadata": {"name": "probe", "labels": {QUEUE: "Not_A_Name"}}, "spec": {"template": template}}
    try:
        plane.request("POST", url("Job", name) + "?dryRun=All", job)
    except KubeError as error:
        return QUEUE in str(error)
    return False


def complaints(process):
    """What it has logged as an error."""
    return [line for line in process.output().splitlines() if '"level":"error"' in line.replace(" ", "")]


def stage(workload):
    """The furthest of its conditions that is true."""
    true = {each["type"] for each in workload.get("status", {}).get("conditions", ()) if each["status"] == "True"}
    return next((type for type in ("Finished", "Evicted", "Admitted", "QuotaReserved") if type in true), "Pending")


class Team:
    """A namespace with the LocalQueue `q`, and a ClusterQueue and a flavor that have the namespace's name."""

    def __init__(self, plane, namespace):
        self.plane, self.namespace = plane, namespace

    def set_up(self, quota=None, local_queue="q", **spec):
        quota = quota or {"cpu": 8, "memory": "8Gi"}
        resources = [{"name": name, "nominalQuota": amount} for name, amount in quota.items()]
        group = {"coveredResources": list(quota), "flavors": [{"name": self.namespace, "resources": resources}]}
        self.create("ResourceFlavor", self.namespace, {"nodeLabels": ZONE, "tolerations": [SPOT]})
        self.create("ClusterQueue", self.namespace, {"namespaceSelector": {}, "resourceGroups": [group], **spec})
        self.create("LocalQueue", local_queue, {"clusterQueue": self.namespace})
        return self

    def create(self, kind, name, spec, **metadata):
        body = manifest(kind, {"metadata": {"name": name, **metadata}, "spec": spec})
        return self.plane.request("POST", url(kind, self.namespace), body)

    def dry_run(self, kind, spec):
        body = manifest(kind, {"metadata": {"name": "trial"}, "spec": spec})
        return self.plane.request("POST", url(kind, self.namespace) + "?dryRun=All", body)

    def submit(self, kind, name, spec, labels=None, **metadata):
        return self.create(kind, name, spec, labels={QUEUE: "q"} | (labels or {}), **metadata)

    def get(self, kind, name):
        return self.plane.request("GET", url(kind, self.namespace, name))

    def exists(self, kind, name):
        try:
            return bool(self.get(kind, name))
        except NotFound:
            return False

    def list(self, kind):
        return self.plane.request("GET", url(kind, self.namespace))["items"]

    def patch(self, kind, name, **patch):
        return self.plane.request("PATCH", url(kind, self.namespace, name), patch)

    def report(self, kind, name, status):
        return self.plane.request("PATCH", url(kind, self.namespace, name) + "/status", {"status": status})

    def delete(self, kind, name):
        self.plane.request("DELETE", url(kind, self.namespace, name) + "?propagationPolicy=Background")

    def stop_queue(self, policy):
        self.patch("ClusterQueue", self.namespace, spec={"stopPolicy": policy})

    def events(self, name):
        found = self.plane.request("GET", f"/api/v1/namespaces/{self.namespace}/events")["items"]
        return {event["reason"]: event["message"] for event in found if event["involvedObject"]["name"] == name}

    def stages(self):
        return sorted(map(stage, self.list("Workload")))

    async def workload(self, expected):
        """The only Workload, once it has reached that stage."""
        await eventually(self.stages, equals=[expected])
        return self.list("Workload")[0]
