"""Finding the pods and nodes of a placed Workload, and the Workload of such a pod."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from trimtab import Cache, Index, Key, Watch
from trimtab.kube.builtin.pods import Node, Pod
from trimtab.queue.api import Workload, keys
from trimtab.queue.api.topology import HOSTNAME
from trimtab.queue.topology.health import is_running
from trimtab.queue.topology.ranks import is_placed


def hostname(node: Node) -> str:
    return node.metadata.labels.get(HOSTNAME, node.name)


def _family(obj: Pod | Workload, own_name: str) -> Key:
    """The Workloads of an elastic job follow one another, and share their pods under the name of the first."""
    return Key(obj.namespace, obj.metadata.annotations.get(keys.SLICE_NAME, own_name))


HOSTS = Index(Node, lambda node: (hostname(node),))
_PODS = Index(Pod, lambda pod: [_family(pod, pod.metadata.annotations[keys.WORKLOAD])] if is_placed(pod) else ())
_WORKLOADS = Index(Workload, lambda workload: [_family(workload, workload.name)] if is_running(workload) else ())


def pods_of(workload: Workload, cache: Cache) -> Collection[Pod]:
    return cache.lookup(_PODS, _family(workload, workload.name))


def watch_pods(view: Callable[[Pod], object]) -> Watch[Pod]:
    """Wakes a Workload when `view` of one of its pods changes. Of a pod that does not exist, it is taken to be None."""

    def wakes(old: Pod | None, new: Pod | None, cache: Cache) -> Iterator[Key]:
        before, after = (view(pod) if pod and is_placed(pod) else None for pod in (old, new))
        for family in _PODS.of(new or old) if before != after else ():
            yield from (workload.key for workload in cache.lookup(_WORKLOADS, family))

    return Watch(Pod, wakes, replay=False)
