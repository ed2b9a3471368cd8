"""`trimtab why`, on the state in which a scenario ends."""

import time

from trimtab.kube.listing import Malformed, read_item
from trimtab.kube.model import encode
from trimtab.queue.api import Workload
from trimtab.queue.config import Configuration
from trimtab.queue.config.reading import V1BETA2, read_configuration
from trimtab.queue.scheduler import kinds_for
from trimtab.queue.why.snapshot import Snapshot
from trimtab.queue.why.workloads import ABOUT_TO_BE_ADMITTED, explain_workload


def unexplained(cluster, prefix, config):
    """The pending Workloads for which it finds no reason."""
    file = read_configuration([{"apiVersion": V1BETA2, "kind": "Configuration", **config}], "the scenario")
    kinds = kinds_for(Configuration(file))
    read = [(kind, read_item(encode(obj), kind)) for kind in kinds for obj in cluster.owned(kind.api.kind, prefix)]
    snapshot = Snapshot.of(Configuration(file), (obj for _, obj in read))
    snapshot.malformed += [(kind, obj) for kind, obj in read if isinstance(obj, Malformed)]
    explanations = [explain_workload(snapshot, each, time.time()) for each in snapshot.all(Workload)]
    return [each.text() for each in explanations if each.summary == ABOUT_TO_BE_ADMITTED]
