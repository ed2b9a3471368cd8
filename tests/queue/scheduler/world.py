"""A cluster in memory: API objects, a scheduler that is told of them, and the writes that it asks for."""

from datetime import UTC, datetime
from itertools import count

from trimtab.kube.builtin.core import Namespace
from trimtab.kube.model import convert, plain
from trimtab.kube.resource import Key
from trimtab.queue.api import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, states, transitions
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import FairSharing, File
from trimtab.queue.scheduler import Intake, Scheduler

NAMESPACE = "team"


def fair_sharing(*strategies):
    return File(fair_sharing=FairSharing(preemption_strategies=strategies))


FAIR = fair_sharing("LessThanOrEqualToFinalShare", "LessThanInitialShare")


def groups(quotas):
    """From `{flavor: {resource: nominal}}`, where `(nominal, borrowing limit, lending limit)` also does."""
    if not isinstance(quotas, dict):
        quotas = {"default": {"cpu": quotas}}
    by_resources = {}
    for flavor, resources in quotas.items():
        rows = [
            {"name": name} | dict(zip(("nominalQuota", "borrowingLimit", "lendingLimit"), _tuple(quota), strict=False))
            for name, quota in resources.items()
        ]
        by_resources.setdefault(tuple(resources), []).append({"name": flavor, "resources": rows})
    return [{"coveredResources": covered, "flavors": flavors} for covered, flavors in by_resources.items()]


def _tuple(value):
    return value if isinstance(value, tuple) else (value,)


def pod_set(requests, count=1, name="main", min_count=None, **spec):
    container = {
        "name": "main",
        "resources": {"requests": requests if isinstance(requests, dict) else {"cpu": requests}},
    }
    template = {"spec": {"containers": [container], **spec}}
    return {"name": name, "count": count, "minCount": min_count, "template": template}


class World:
    def __init__(self, config=None, grace=0, deferring=False):
        self.config, self.grace, self.deferring = Configuration(config), grace, deferring
        self.objects = {}
        self.now = 1_000_000.0
        self.admissions, self.evictions = [], []
        self._uids = count()
        self.restart()
        self.add(Namespace, NAMESPACE)

    def restart(self, order=list):
        self.scheduler = Scheduler(self.config, self.grace)
        self.intake = Intake(self.config, self.scheduler, deferring=self.deferring)
        for obj in order(self.objects.values()):
            self.intake.observe(None, obj)

    @property
    def time(self):
        return datetime.fromtimestamp(int(self.now), UTC)

    def store(self, obj):
        old = self.objects.get((type(obj), obj.name))
        self.objects[type(obj), obj.name] = obj
        self.intake.observe(old, obj)
        return obj

    def add(self, kind, name, metadata=None, **fields):
        self.now += 1
        namespace = NAMESPACE if kind.api.namespaced else ""
        made = {"name": name, "namespace": namespace, "uid": f"{next(self._uids):06}", "creationTimestamp": self.time}
        return self.store(convert({"metadata": made | (metadata or {}), **fields}, kind))

    def edit(self, kind, name, part="spec", **changes):
        fields = plain(self.objects[kind, name])
        return self.store(convert(fields | {part: fields.get(part, {}) | changes}, kind))

    def delete(self, kind, name):
        self.intake.observe(self.objects.pop((kind, name)), None)

    def all(self, kind):
        return [obj for (its_kind, _), obj in self.objects.items() if its_kind is kind]

    def cohort(self, name, quotas=None, **spec):
        return self.add(Cohort, name, spec={"resourceGroups": groups(quotas or {}), **spec})

    def queue(self, name, quotas, metadata=None, **spec):
        """A ClusterQueue, its flavors, and a LocalQueue of the same name."""
        spec = {"resourceGroups": groups(quotas), "namespaceSelector": {}} | spec
        queue = self.add(ClusterQueue, name, metadata, spec=spec)
        for flavor in sorted(queue.spec.flavor_names):
            if (ResourceFlavor, flavor) not in self.objects:
                self.add(ResourceFlavor, flavor)
        self.add(LocalQueue, name, spec={"clusterQueue": name})

    def submit(self, name, queue, *pod_sets, metadata=None, **spec):
        """A pod set may be given as its requests, or as its CPUs."""
        pod_sets = [each if isinstance(each, dict) and "template" in each else pod_set(each) for each in pod_sets]
        pod_sets = [each | {"name": f"set{index}"} if index else each for index, each in enumerate(pod_sets)]
        return self.add(Workload, name, metadata, spec={"queueName": queue, "podSets": pod_sets, **spec})

    def start(self, *arguments, **keywords):
        workload = self.submit(*arguments, **keywords)
        self.settle()
        assert workload.name in self.running

    def apply(self, name, transition, *arguments):
        workload = self.objects[Workload, name]
        self.store(workload.with_status(transition(workload, *arguments, self.time)))

    def finish(self, name):
        self.apply(name, transitions.finish, "Succeeded", "")

    def release(self, name):
        self.apply(name, transitions.release_quota)

    def write(self, decision):
        name = decision.ticket.key.name
        if self.scheduler.stands(decision):
            if hasattr(decision, "admission"):
                self.apply(name, transitions.reserve, decision.admission, set())
                self.admissions.append(name)
            else:
                self.apply(name, transitions.preempt, decision.reason, "")
                self.evictions.append(name)
        self.scheduler.conclude(decision)

    def decide(self, limit=float("inf")):
        while self.intake.behind:
            self.intake.catch_up()
        self.scheduler.settle(self.now)
        return [*self.scheduler.take_preemptions(), *self.scheduler.take_reservations(self.now, limit)]

    def step(self):
        """Writes until the scheduler wants nothing more. Victims keep their quota."""
        while decisions := self.decide():
            for decision in decisions:
                self.write(decision)

    def settle(self):
        """As `step`, but victims release their quota, one at a time."""
        for _ in range(1000):
            self.step()
            if not self.draining:
                return
            self.release(self.draining[0])
        raise AssertionError(f"preemption does not settle: {self.evictions[-10:]}")

    @property
    def running(self):
        return {each.name for each in self.all(Workload) if states.holds_quota(each) and not states.is_evicted(each)}

    @property
    def draining(self):
        return [each.name for each in self.all(Workload) if states.holds_quota(each) and states.is_evicted(each)]

    def assigned(self, name):
        return self.objects[Workload, name].status.admission.pod_set_assignments

    def reason(self, name):
        return self.scheduler.reason(Key(NAMESPACE, name))
