"""Quota worked out from the API objects alone, slowly and plainly, to hold the scheduler against."""

import math
from collections import Counter
from itertools import product

from trimtab.queue.api import ClusterQueue, Cohort, Workload, states


class Audit:
    """Nodes go by their names, and all amounts are whole units."""

    def __init__(self, world, without=()):
        self.specs = {each.name: each.spec for each in (*world.all(Cohort), *world.all(ClusterQueue))}
        self.parents = {each.name: each.spec.parent_name for each in world.all(Cohort)}
        self.parents |= {each.name: each.spec.cohort_name for each in world.all(ClusterQueue)}
        self.usage = Counter()
        for workload in world.all(Workload):
            if states.holds_quota(workload) and workload.name not in without:
                self.usage += held(workload)

    def quota(self, node, slot):
        flavors = (flavor for group in getattr(self.specs.get(node), "resource_groups", ()) for flavor in group.flavors)
        return next((row for each in flavors for row in each.resources if (each.name, row.name) == slot), None)

    def balance(self, node, slot, usage, excess):
        """The quota that a node lends to its parent, and the usage that it passes up. Fills in `excess`."""
        given = self.quota(node, slot)
        quota, used = given.nominal_quota.units if given else 0, usage[node, slot]
        for child, parent in self.parents.items():
            if parent == node:
                lent, passed = self.balance(child, slot, usage, excess)
                quota, used = quota + lent, used + passed
        may_borrow = given.borrowing_limit.units if given and given.borrowing_limit is not None else math.inf
        excess[node, slot] = max(0, used - quota - (may_borrow if self.parents.get(node) else 0))
        lent = min(quota, given.lending_limit.units) if given and given.lending_limit is not None else quota
        return lent, max(0, used - (quota - lent))

    def path(self, node):
        return [node, *self.path(self.parents[node])] if self.parents.get(node) else [node]

    def excess(self, usage, of):
        """By how much `usage` breaks the limits above the queues and slots in `of`."""
        total = 0
        for queue, slot in of:
            excess, path = {}, self.path(queue)
            self.balance(path[-1], slot, usage, excess)
            total += sum(excess[node, slot] for node in path)
        return total

    def fits(self, added):
        return not self.excess(self.usage + added, added)

    def allows(self, added):
        """Lowering a quota evicts nothing, so a limit may be broken already. It must not get worse."""
        return self.excess(self.usage + added, added) == self.excess(self.usage, added)

    def could_run(self, workload, queue):
        """At its smallest size, in any flavors."""
        choices = []
        for pod_set in workload.spec.pod_sets:
            requests = pod_set.pod.spec.containers[0].resources.requests
            for group in self.specs[queue].resource_groups:
                asked = {name: requests[name].units for name in group.covered_resources if name in requests}
                pods = pod_set.min_count or pod_set.count
                choices.append(
                    [
                        Counter({(queue, (f.name, name)): each * pods for name, each in asked.items()})
                        for f in group.flavors
                    ]
                )
        return any(self.fits(sum(choice, Counter())) for choice in product(*choices))


def held(workload):
    admission, usage = workload.status.admission, Counter()
    for given in admission.pod_set_assignments:
        for resource, flavor in given.flavors.items():
            usage[admission.cluster_queue, (flavor, resource)] += given.resource_usage[resource].units
    return usage
