"""Jobs and Workloads that borrow from and preempt each other. The load also plays the part of their controllers."""

import copy

from benchmarks.queue import objects
from benchmarks.queue.objects import JOBS, KUEUE, WORKLOADS, Queue
from tests.chaos.load.base import Load
from tests.conformance.queue.conditions import holds
from tests.conformance.queue.stand_ins import finish, release_quota

QUEUES = [Queue(name, nominal=4, cohort="shared", borrowing=4) for name in ("red", "green", "blue")]
POPULATION = 18
FINISH_CHANCE = 0.06


class QueueLoad(Load):
    probe = f"{KUEUE}/namespaces/default/localqueues/{QUEUES[0].name}"
    collections = (WORKLOADS, JOBS)

    async def set_up(self):
        flavor = {"apiVersion": objects.VERSION, "kind": "ResourceFlavor", "metadata": {"name": "default"}}
        await self.api.send("POST", f"{KUEUE}/resourceflavors", flavor)
        for queue in QUEUES:
            await self.api.send("POST", f"{KUEUE}/clusterqueues", queue.cluster_queue())
            await self.api.send("POST", f"{KUEUE}/namespaces/default/localqueues", queue.local_queue())
        self._workloads, self._jobs = self.follow(WORKLOADS), self.follow(JOBS)
        self._finished, self._preempted = set(), set()

    def step(self):
        owners = [_owner(workload) for workload in self._workloads.values()]
        if not self.winding_down and len(self._jobs) + owners.count(None) < POPULATION:
            yield self._submission()
        for name, workload in self._workloads.items():
            yield from self._tend_workload(f"{WORKLOADS}/{name}", workload)
        for name, job in self._jobs.items():
            if holds(job, "Complete"):
                if name not in owners:
                    yield "DELETE", f"{JOBS}/{name}?propagationPolicy=Background"
            elif not job["spec"]["suspend"] and self._is_done():
                yield _status_edit(f"{JOBS}/{name}", job, lambda status: finish("Job", status, failed=False))

    def _submission(self):
        queue = self.random.choice(QUEUES).name
        if self.random.random() < 0.4:
            return "POST", JOBS, objects.job(self.new_name("job"), queue)
        cpus, priority = self.random.randint(1, 3), self.random.choice((0, 50, 100))
        return "POST", WORKLOADS, objects.workload(self.new_name("workload"), queue, cpus, priority)

    def _tend_workload(self, path, workload):
        if holds(workload, "Preempted"):
            self._preempted.add(path)
        if holds(workload, "Finished"):
            self._finished.add(path)
            if "deletionTimestamp" not in workload["metadata"]:
                yield "DELETE", path
        elif holds(workload, "Admitted") and not _owner(workload):
            if holds(workload, "Evicted"):
                yield _status_edit(path, workload, release_quota)
            elif self._is_done():
                yield _status_edit(path, workload, lambda status: finish("Workload", status, failed=False))

    def _is_done(self):
        return self.winding_down or self.random.random() < FINISH_CHANCE

    def tally(self):
        return {"Workloads finished": len(self._finished), "preempted": len(self._preempted)}

    async def unsettled(self):
        """Everything gets its turn and goes, and the queues say so."""
        left = [name for collection in self.collections for name in await self.items(collection)]
        for name, queue in (await self.items(f"{KUEUE}/clusterqueues")).items():
            counts = [queue["status"].get(f"{state}Workloads") for state in ("pending", "reserving", "admitted")]
            if any(counts) or not holds(queue, "Active"):
                left.append(f"the status of {name}")
        return left

    async def mark_the_end(self):
        await self.api.send("POST", WORKLOADS, objects.workload("last", "none", 1))
        await self.api.send("POST", JOBS, objects.job("last", "none"))


def _owner(workload):
    return next((owner["name"] for owner in workload["metadata"].get("ownerReferences", ())), None)


def _status_edit(path, obj, edit):
    """Guarded by the version that was seen."""
    edited = copy.deepcopy(obj)
    edit(edited["status"])
    return "PUT", f"{path}/status", edited
