"""Finding the pods and nodes of a placed Workload, and the Workload of such a pod."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from trimtab import Cache, Index, Key, Watch
from trimtab.kube.builtin.pods import Node, Pod
from trimtab.queue.api import Workload, keys
from trimtab.queue.api.topology import HOSTNAME
from trimtab.queue.topology.health import is_running, pinned_host


def hostname(node: Node) -> str:
    return node.metadata.labels.get(HOSTNAME, node.name)


def _family(obj: Pod | Workload, own_name: str) -> Key:
    """The Workloads of an elastic job follow one another, and share their pods under the name of the first."""
    return Key(obj.namespace, obj.metadata.annotations.get(keys.SLICE_NAME, own_name))


def _family_of(pod: Pod) -> list[Key]:
    name = pod.metadata.annotations.get(keys.WORKLOAD)
    return [_family(pod, name)] if name else []


HOSTS = Index(Node, lambda node: (hostname(node),))
_PODS = Index(Pod, _family_of)
_WORKLOADS = Index(Workload, lambda workload: [_family(workload, workload.name)] if is_running(workload) else ())


def pods_of(workload: Workload, cache: Cache) -> Collection[Pod]:
    return cache.lookup(_PODS, _family(workload, workload.name))


def watch_pods(view: Callable[[Pod], object]) -> Watch[Pod]:
    """Wakes a Workload when `view` of one of its pods changes. Of a pod that does not exist, it is taken to be None.

    A Workload that is not running is woken only for a pod that is pinned nonetheless.
    """

    def wakes(old: Pod | None, new: Pod | None, cache: Cache) -> Iterator[Key]:
        before, after = (view(pod) if pod and keys.WORKLOAD in pod.metadata.annotations else None for pod in (old, new))
        for family in _PODS.of(new or old) if before != after else ():
            if running := cache.lookup(_WORKLOADS, family):
                yield from (workload.key for workload in running)
            elif new and pinned_host(new):
                yield from _family_of(new)

    return Watch(Pod, wakes, replay=False)
