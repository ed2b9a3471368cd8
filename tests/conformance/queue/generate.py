"""Writes random queue scenarios without answers, for real Kueue to answer and trimtab to agree with.

A seed always gives the same scenario. After the set-up each step is one action, because the outcome of two
would depend on which of them a controller saw first.
"""

import random

import yaml

STEPS = 16
FINAL_SHARE, INITIAL_SHARE = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
# By the seed's remainder. Few configurations, since each needs a start of its own.
FAIR_SHARING = [None, None, None, [FINAL_SHARE, INITIAL_SHARE], [FINAL_SHARE, INITIAL_SHARE], [INITIAL_SHARE]]
# Each cohort and its parent.
TREES = [
    {},
    {"$root": None},
    {"$root": None},
    {"$root": None, "$left": "$root"},
    {"$root": None, "$left": "$root", "$right": "$root"},
]
ACTIVE = {"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "$now"}


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.fair_sharing = FAIR_SHARING[seed % len(FAIR_SHARING)]
        self.cohorts = self.random.choice(TREES[1:] if self.fair_sharing else TREES)
        self.flavors = ["$f", "$g"][: self.random.choice([1, 1, 2])]
        self.resources = ["cpu", "example.com/gpu"][: self.random.choice([1, 1, 1, 2])]
        self.checked = self.chance(0.2)
        self.queues = {name: self.queue() for name in "abc"[: self.random.choice([2, 3, 3]) if self.cohorts else 1]}
        # Among equal priorities reserved in one second, Kueue picks victims by UID, which is random.
        tied = self.chance(0.15)
        self.priorities = (self.random.choices if tied else self.random.sample)(range(3 if tied else 40), k=STEPS)
        self.workloads = {}
        self.undo = []

    def chance(self, probability):
        return self.random.random() < probability

    def scenario(self):
        steps = [{"do": list(self.set_up())}, *({"do": [self.action(step)]} for step in range(STEPS))]
        config = {"config": {"fairSharing": {"preemptionStrategies": self.fair_sharing}}} if self.fair_sharing else {}
        title, observed = f"Generated from the seed {self.seed}", ["LocalQueue", "Cohort"]
        return {"title": title, **config, "generated": True, "observe": observed, "steps": steps}

    def set_up(self):
        for flavor in self.flavors:
            yield {"create": f"ResourceFlavor/{flavor}", "spec": {"nodeLabels": {"example.com/pool": flavor[1:]}}}
        if self.checked:
            yield {"create": "AdmissionCheck/$check", "spec": {"controllerName": "example.com/check"}}
            yield {"status": "AdmissionCheck/$check", "conditions": [ACTIVE]}
        for name, parent in self.cohorts.items():
            spec = ({"parentName": parent} if parent else {}) | self.weight()
            if self.chance(0.4):
                spec["resourceGroups"] = self.quotas(most=3, limited=bool(parent))
            yield {"create": f"Cohort/{name}", "spec": spec}
        for name, spec in self.queues.items():
            yield {"create": f"ClusterQueue/${name}", "spec": spec}
            yield {"create": f"LocalQueue/{name}", "spec": {"clusterQueue": f"${name}"}}

    def weight(self):
        weighted = self.fair_sharing and self.chance(0.4)
        return {"fairSharing": {"weight": self.random.choice(["500m", 2, 3])}} if weighted else {}

    def quotas(self, most, limited):
        def quota(resource):
            nominal = self.random.randint(0 if self.cohorts else 3, most)
            entry = {"name": resource, "nominalQuota": nominal}
            if limited and self.chance(0.2):
                entry["borrowingLimit"] = self.random.randint(0, 4)
            if limited and self.chance(0.2):
                entry["lendingLimit"] = self.random.randint(0, nominal)
            return entry

        flavors = [{"name": flavor, "resources": list(map(quota, self.resources))} for flavor in self.flavors]
        return [{"coveredResources": self.resources, "flavors": flavors}]

    def queue_quotas(self):
        return self.quotas(most=(6 if self.cohorts else 9) // len(self.flavors), limited=bool(self.cohorts))

    def queue(self):
        spec = {"namespaceSelector": {}, "resourceGroups": self.queue_quotas(), "preemption": self.preemption()}
        if self.cohorts:
            spec["cohortName"] = self.random.choice(list(self.cohorts))
        if self.chance(0.25):
            spec["queueingStrategy"] = "StrictFIFO"
        if len(self.flavors) > 1:
            spec["flavorFungibility"] = self.fungibility()
        if self.checked and self.chance(0.7):
            only = {"onFlavors": [self.random.choice(self.flavors)]} if self.chance(0.4) else {}
            spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": "$check", **only}]}
        return spec | self.weight()

    def preemption(self):
        within = self.random.choice(["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"])
        reclaim = self.random.choice(["Never", "LowerPriority", "Any", "Any"])
        policy = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
        if reclaim != "Never" and not self.fair_sharing and self.chance(0.35):
            threshold = {"maxPriorityThreshold": self.random.randint(5, 30)} if self.chance(0.5) else {}
            policy["borrowWithinCohort"] = {"policy": "LowerPriority", **threshold}
        return policy

    def fungibility(self):
        policy = {
            when: self.random.choice(["MayStopSearch", "TryNextFlavor"]) for when in ("whenCanBorrow", "whenCanPreempt")
        }
        if set(policy.values()) == {"TryNextFlavor"} and self.chance(0.6):
            policy["preference"] = self.random.choice(["BorrowingOverPreemption", "PreemptionOverBorrowing"])
        return policy

    def action(self, step):
        if self.undo and self.chance(0.35):
            return self.undo.pop(0)
        if step < 3 or not self.workloads:
            return self.submit(step)
        checks = 9 if self.checked else 0
        weights = {self.submit: 14, self.end: 4, self.judge: checks, self.resize: 1, self.stop: 1, self.deactivate: 1}
        return self.random.choices(list(weights), list(weights.values()))[0](step)

    def submit(self, step):
        requests = {resource: self.random.choice([1, 1, 2]) for resource in self.resources if self.chance(0.7)}
        pod = {"requests": {"cpu": 1} | requests}
        if len(self.flavors) > 1 and self.chance(0.15):
            pod["nodeSelector"] = {"example.com/pool": self.random.choice(self.flavors)[1:]}
        pod_set = {"name": "main", "count": self.random.choice([1, 1, 2, 2, 3]), "template": {"spec": pod}}
        if pod_set["count"] > 1 and self.chance(0.1):
            pod_set["minCount"] = 1
        name, queue = f"Workload/w{step}", self.random.choice(list(self.queues))
        self.workloads[name] = queue
        return {"create": name, "spec": {"queueName": queue, "priority": self.priorities[step], "podSets": [pod_set]}}

    def end(self, step):
        name = self.random.choice(list(self.workloads)[:4])
        del self.workloads[name]
        self.undo = [action for action in self.undo if action["patch"] != name]
        return {self.random.choice(["finish", "finish", "delete"]): name}

    def judge(self, step):
        checked = [name for name, queue in self.workloads.items() if "admissionChecksStrategy" in self.queues[queue]]
        if not checked:
            return self.submit(step)
        state = self.random.choice(["Ready"] * 5 + ["Retry", "Rejected"])
        return {"check": self.random.choice(checked), "name": "$check", "state": state}

    def resize(self, step):
        queue = self.random.choice(list(self.queues))
        return {"patch": f"ClusterQueue/${queue}", "spec": {"resourceGroups": self.queue_quotas()}}

    def stop(self, step):
        target = self.random.choice(["ClusterQueue/$", "ClusterQueue/$", "LocalQueue/"])
        target += self.random.choice(list(self.queues))
        self.undo.append({"patch": target, "spec": {"stopPolicy": "None"}})
        return {"patch": target, "spec": {"stopPolicy": self.random.choice(["Hold", "HoldAndDrain"])}}

    def deactivate(self, step):
        name = self.random.choice(list(self.workloads))
        self.undo.append({"patch": name, "spec": {"active": True}})
        return {"patch": name, "spec": {"active": False}}


def file_of(folder, seed):
    return folder / f"seed-{seed:03}.yaml"


def write_scenario(folder, seed):
    folder.mkdir(parents=True, exist_ok=True)
    file_of(folder, seed).write_text(yaml.safe_dump(Generator(seed).scenario(), sort_keys=False))
