"""Gangs of pods that ask for nearby nodes, on a large cluster of GPU machines.

In `topology`, as in a real one, the nodes are tainted, each runs a daemon pod, and the gangs name the model of GPU that
they want. `topology-plain` has none of that. `topology-floor` is the rate at which the API server can store the
admissions of `topology` when no controller runs at all.
"""

import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from benchmarks.harness import Figures, Subject, metered, quiet
from benchmarks.queue.cases import in_parallel
from benchmarks.queue.objects import KUEUE, VERSION, WORKLOADS, Queue, condition, pod_template
from benchmarks.queue.run import Run
from trimtab.kube.model import Json, convert
from trimtab.queue.api.topology import HOSTNAME, TopologyAssignment
from trimtab.queue.topology.encoding import expand

BLOCK, RACK, GPU = "example.com/block", "example.com/rack", "example.com/gpu"
MODEL = "example.com/gpu-model"
NODES_PER_RACK, RACKS_PER_BLOCK = 16, 25
GPUS_PER_NODE, CPUS_PER_GPU, GIB_PER_GPU = 8, 12, 64

PODS = "/api/v1/namespaces/default/pods"
TAINT = {"key": GPU, "effect": "NoSchedule"}
WANTED_NODES = {"nodeSelectorTerms": [{"matchExpressions": [{"key": MODEL, "operator": "In", "values": ["large"]}]}]}
STEERING = {
    "tolerations": [TAINT | {"operator": "Exists"}],
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": WANTED_NODES}},
}

SIZES = ((2, 1), (4, 1), (8, 1), (4, 2), (16, 1), (2, 8), (4, 4), (4, 8))
"""Pods, and GPUs for each. A thousand of these take about four fifths of the cluster."""
REQUESTS = ({"required": RACK}, {"required": RACK}, {"preferred": RACK}, {"required": BLOCK}, {"unconstrained": True})


class Gang(NamedTuple):
    pods: int
    gpus: int
    request: Json


def labels_of(number: int) -> dict[str, str]:
    rack = number // NODES_PER_RACK
    block = f"block-{rack // RACKS_PER_BLOCK}"
    return {"example.com/pool": "gpu", MODEL: "large", BLOCK: block, RACK: f"rack-{rack}", HOSTNAME: f"gpu-{number:05}"}


def resources(gpus: int) -> dict[str, str]:
    return {GPU: str(gpus), "cpu": str(gpus * CPUS_PER_GPU), "memory": f"{gpus * GIB_PER_GPU}Gi"}


async def add_node(run: Run, labels: dict[str, str], plain: bool) -> None:
    allocatable = resources(GPUS_PER_NODE + 1) | {GPU: str(GPUS_PER_NODE), "pods": "110"}
    status = {"allocatable": allocatable, "conditions": [condition("Ready", True, "Up")]}
    node = {"metadata": {"name": labels[HOSTNAME], "labels": labels}, "status": status}
    await run.api.send("POST", "/api/v1/nodes", node)
    # The API server taints a new node as not ready, and no controller runs here to take that back.
    await run.api.send("PATCH", f"/api/v1/nodes/{labels[HOSTNAME]}", {"spec": {"taints": [] if plain else [TAINT]}})
    if plain:
        return
    daemon = pod_template(1)["spec"] | {"nodeName": labels[HOSTNAME]}
    await run.api.send("POST", PODS, {"metadata": {"name": f"agent-{labels[HOSTNAME]}"}, "spec": daemon})


async def add_queue(run: Run, nodes: int) -> None:
    await run.add_queues(Queue("main", nodes * GPUS_PER_NODE * CPUS_PER_GPU, held=True))
    specs = {
        ("topologies", "Topology"): {"levels": [{"nodeLabel": level} for level in (BLOCK, RACK, HOSTNAME)]},
        ("resourceflavors", "ResourceFlavor"): {"topologyName": "gpu", "nodeLabels": {"example.com/pool": "gpu"}},
    }
    for (plural, kind), spec in specs.items():
        manifest = {"apiVersion": VERSION, "kind": kind, "metadata": {"name": "gpu"}, "spec": spec}
        await run.api.send("POST", f"{KUEUE}/{plural}", manifest)
    quotas = resources(nodes * GPUS_PER_NODE)
    flavor = {"name": "gpu", "resources": [{"name": name, "nominalQuota": quota} for name, quota in quotas.items()]}
    groups = [{"coveredResources": list(quotas), "flavors": [flavor]}]
    await run.api.send("PATCH", f"{KUEUE}/clusterqueues/main", {"spec": {"resourceGroups": groups}})


async def submit(run: Run, name: str, gang: Gang, plain: bool = False) -> None:
    container = {"name": "main", "image": "trainer:1", "resources": {"limits": resources(gang.gpus)}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **({} if plain else STEERING)}}
    pod_set = {"name": "main", "count": gang.pods, "topologyRequest": gang.request, "template": template}
    spec = {"queueName": "main", "podSets": [pod_set]}
    manifest = {"apiVersion": VERSION, "kind": "Workload", "metadata": {"name": name}, "spec": spec}
    await run.api.send("POST", WORKLOADS, manifest)


async def verify(run: Run, nodes: dict[str, dict[str, str]], gangs: dict[str, Gang]) -> None:
    """Speed must not have been bought by placing pods wrongly."""
    taken: Counter[str] = Counter()
    for workload in (await run.api.call("GET", WORKLOADS))["items"]:
        if gang := gangs.get(name := workload["metadata"]["name"]):
            (given,) = workload["status"]["admission"]["podSetAssignments"]
            pods = expand(convert(given["topologyAssignment"], TopologyAssignment))
            domains = {nodes[host].get(gang.request.get("required", "")) for (host,) in pods}
            if sum(pods.values()) != gang.pods or len(domains) > 1:
                raise RuntimeError(f"{name} is not placed as it asked")
            taken.update({host: count * gang.gpus for (host,), count in pods.items()})
    if max(taken.values()) > GPUS_PER_NODE:
        raise RuntimeError("a node was overbooked")


def gangs_of(run: Run) -> dict[str, Gang]:
    pick = random.Random(0).choice
    return {f"gang-{number}": Gang(*pick(SIZES), pick(REQUESTS)) for number in range(run.scaled(1000))}


async def topology(run: Run, plain: bool = False) -> Figures:
    """A held ClusterQueue with 1,000 gangs is released onto 2,000 nodes in blocks and racks."""
    nodes = {labels[HOSTNAME]: labels for labels in map(labels_of, range(run.scaled(2000)))}
    gangs = gangs_of(run)
    await in_parallel(add_node(run, labels, plain) for labels in nodes.values())
    await add_queue(run, len(nodes))
    await in_parallel(submit(run, *each, plain) for each in gangs.items())
    await run.start()
    async with metered(run.subject, len(gangs)) as figures:
        began = time.monotonic()
        await run.api.send("PATCH", f"{KUEUE}/clusterqueues/main", {"spec": {"stopPolicy": "None"}})
        for name in gangs:
            await run.workloads[name].until(lambda seen: seen.holds("Admitted"))
        figures["admissions_per_s"] = len(gangs) / (time.monotonic() - began)
    await verify(run, nodes, gangs)
    return figures


@contextmanager
def frozen(subject: Subject) -> Iterator[None]:
    processes = subject.processes()
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


async def floor(run: Run) -> Figures:
    """A bare client writes the statuses that the subject wrote in `topology` to twins of those Workloads."""
    by_subject, gangs = await topology(run), gangs_of(run)
    await run.api.send("PATCH", f"{KUEUE}/clusterqueues/main", {"spec": {"stopPolicy": "Hold"}})
    await quiet(run.subject)
    await in_parallel(submit(run, f"twin-{name}", gang) for name, gang in gangs.items())
    await quiet(run.subject)
    statuses = {
        each["metadata"]["name"]: each.get("status") for each in (await run.api.call("GET", WORKLOADS))["items"]
    }
    with frozen(run.subject):
        for kind in ("mutating", "validating"):
            await run.api.send("DELETE", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")
        began = time.monotonic()
        await in_parallel(
            run.api.send("PATCH", f"{WORKLOADS}/twin-{name}/status", {"status": statuses[name]}) for name in gangs
        )
        rate = len(gangs) / (time.monotonic() - began)
    return {"admissions_per_s": by_subject["admissions_per_s"], "bare_patches_per_s": rate}


CASES = {"topology": topology, "topology-plain": partial(topology, plain=True), "topology-floor": floor}
