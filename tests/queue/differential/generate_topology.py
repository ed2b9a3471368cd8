"""Writes random scenarios of topology-aware scheduling, without answers. See generate.py.

python tests/queue/differential/generate_topology.py DIRECTORY [--first SEED] [--count N]
"""

import argparse
import random
from pathlib import Path

import yaml

STEPS = 14
BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
GPU = "example.com/gpu"
TOPOLOGIES = [[BLOCK, RACK, HOST]] * 6 + [[RACK, HOST], [BLOCK, RACK], [HOST]]
TAINT = {"key": "example.com/reserved", "effect": "NoSchedule"}


def readiness(status):
    return [{"type": "Ready", "status": status, "reason": "Ready", "message": "", "lastTransitionTime": "$now"}]


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.levels = self.random.choice(TOPOLOGIES)
        self.queues = self.random.choice(["a", "a", "ab"])
        # Flavors without hosts cannot tell that they share nodes, so theirs are kept apart.
        self.flavors = self.random.choice(
            [{"$f": {}}] * 3
            + [{"$f": {"example.com/disk": "ssd"}, "$g": {"example.com/disk": "hdd"}}]
            + [{"$f": {"example.com/disk": "ssd"}, "$g": {}}] * (HOST in self.levels)
        )
        self.priorities = self.random.sample(range(40), k=STEPS)
        self.nodes, self.made, self.workloads, self.undo = [], 0, [], []

    def chance(self, probability):
        return self.random.random() < probability

    def scenario(self):
        steps = [{"do": list(self.set_up())}, *({"do": [self.action(step)]} for step in range(STEPS))]
        return {"title": f"Random topology scenario {self.seed}", "steps": steps}

    def set_up(self):
        yield from (self.add_node() for _ in range(self.random.randint(6, 14)))
        yield {"create": "Topology/$t", "spec": {"levels": [{"nodeLabel": level} for level in self.levels]}}
        for name, labels in self.flavors.items():
            spec = {"topologyName": "$t", "nodeLabels": {"example.com/pool": "$pool", **labels}}
            yield {"create": f"ResourceFlavor/{name}", "spec": spec}
        preempts = self.chance(0.5)
        for name in self.queues:
            quota = self.random.choice([12, 20, 100, 100])
            resources = [{"name": "cpu", "nominalQuota": quota}, {"name": GPU, "nominalQuota": 100}]
            flavors = [{"name": flavor, "resources": resources} for flavor in self.flavors]
            spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu", GPU], "flavors": flavors}]}
            if len(self.queues) > 1:
                spec["cohortName"] = "$all"
            if preempts:
                spec["preemption"] = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"}
            yield {"create": f"ClusterQueue/${name}", "spec": spec}
            yield {"create": f"LocalQueue/{name}", "spec": {"clusterQueue": f"${name}"}}

    def action(self, step):
        if step < 3 or not self.workloads:
            return self.submit(step)
        if self.undo and self.chance(0.2):
            return self.undo.pop()
        actions = [self.submit] * 9 + [self.finish] * 3 + [self.add_node, self.harm_node, self.harm_node, self.intrude]
        return self.random.choice(actions)(step)

    def add_node(self, step=None):
        self.made += 1
        block, rack = f"b{self.random.randint(1, 2)}", f"r{self.random.randint(1, 3)}"
        name = f"$n{self.random.randint(1, 9)}-{self.made}"
        self.nodes.append(name)
        labels = {"example.com/pool": "$pool", BLOCK: block, RACK: rack, HOST: name}
        labels["example.com/disk"] = self.random.choice(["ssd", "hdd"])
        allocatable = {"cpu": self.random.randint(1, 8), GPU: self.random.choice([0, 2, 4]), "pods": 110}
        return {
            "create": f"Node/{name}",
            "metadata": {"labels": labels},
            "spec": {"taints": [TAINT]} if self.chance(0.1) else {},
            "status": {
                "allocatable": allocatable | ({"pods": 2} if self.chance(0.1) else {}),
                "conditions": readiness("True"),
            },
        }

    def harm_node(self, step):
        name = f"Node/{self.nodes.pop(self.random.randrange(len(self.nodes)))}"
        harm, cure = self.random.choice(
            [
                ({"delete": name}, None),
                ({"status": name, "conditions": readiness("False")}, {"status": name, "conditions": readiness("True")}),
                ({"patch": name, "spec": {"taints": [TAINT]}}, {"patch": name, "spec": {"taints": None}}),
                ({"patch": name, "spec": {"unschedulable": True}}, {"patch": name, "spec": {"unschedulable": None}}),
            ]
        )
        self.undo += [cure] if cure else []
        return harm

    def intrude(self, step):
        spec = {"nodeName": self.random.choice(self.nodes), "requests": {"cpu": self.random.choice(["500m", 2])}}
        return {"create": f"Pod/p{step}", "spec": spec}

    def finish(self, step):
        return {"finish": self.workloads.pop(self.random.randrange(len(self.workloads)))}

    def submit(self, step):
        self.workloads.append(name := f"Workload/w{step}")
        pod_sets = self.random.choice([self.one_set] * 4 + [self.two_sets, self.leader_group])()
        spec = {"queueName": self.random.choice(self.queues), "priority": self.priorities[step], "podSets": pod_sets}
        return {"create": name, "spec": spec}

    def one_set(self):
        pod_set = self.pod_set("main")
        if self.chance(0.15) and "Slice" not in str(pod_set.get("topologyRequest")):
            pod_set["minCount"] = 1
        return [pod_set]

    def two_sets(self):
        return [self.pod_set("first"), self.pod_set("second")]

    def leader_group(self):
        mode = self.random.choice(["required", "preferred"])
        request = {mode: self.random.choice(self.levels), "podSetGroupName": "group"}
        # No GPUs: if only the workers ask for a resource, Kueue never gets past the first flavor.
        return [
            {"name": name, "count": count, "topologyRequest": request, "template": {"spec": self.requests(gpus=0)}}
            for name, count in (("leader", 1), ("workers", self.random.randint(2, 8)))
        ]

    def pod_set(self, name):
        top = self.random.randrange(len(self.levels))
        request = self.random.choice(
            [{"required": self.levels[top]}, {"preferred": self.levels[top]}] * 2 + [{"unconstrained": True}, {}]
        )
        layers, size = [], 1
        for level in reversed(self.levels[top:]):
            if self.chance(0.25):
                size *= self.random.randint(1, 3 if size == 1 else 2)
                layers.insert(0, {"topology": level, "size": size})
        if len(layers) == 1:
            request = request | {"podSetSliceRequiredTopology": layers[0]["topology"], "podSetSliceSize": size}
        elif layers:
            request = request | {"podsetSliceRequiredTopologyConstraints": layers}
        spec = self.requests()
        if self.chance(0.15):
            spec["nodeSelector"] = {"example.com/disk": self.random.choice(["ssd", "hdd"])}
        if self.chance(0.2):
            spec["tolerations"] = [{"key": TAINT["key"], "operator": "Exists"}]
        pod_set = {"name": name, "count": size * self.random.randint(1, max(1, 10 // size)), "template": {"spec": spec}}
        return pod_set | ({"topologyRequest": request} if request else {})

    def requests(self, gpus=0.15):
        return {"requests": {"cpu": self.random.choice([1, 1, 1, 2, "500m"])} | ({GPU: 1} if self.chance(gpus) else {})}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed (default 0)")
    parser.add_argument("--count", type=int, default=60, help="how many scenarios (default 60)")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    for seed in range(options.first, options.first + options.count):
        text = yaml.safe_dump(Generator(seed).scenario(), sort_keys=False)
        (options.directory / f"topology-{seed:03}.yaml").write_text(text)


if __name__ == "__main__":
    main()
