"""What both subjects are given: a fresh API server, the same CRDs and the same Configuration."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Subject, fresh_plane
from trimtab.kube.model import Json
from trimtab.local.ports import free_port
from trimtab.queue.api import KINDS
from trimtab.runtime.crd import crd_for

UNLIMITED_QPS = 100_000


def configuration(stock: bool = False, qps: int = UNLIMITED_QPS) -> Json:
    """Kueue as it ships, or tuned: more workers, and the two alpha gates that make its writes cheaper."""
    gates = () if stock else ("WorkloadRequestUseMergePatch", "DisableWaitForPodsReady")
    workers = {"Job.batch": 5, "Workload.kueue.x-k8s.io": 10}
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": f"127.0.0.1:{free_port()}"},
        "webhook": {"host": "127.0.0.1", "port": free_port()},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
        "clientConnection": {"qps": 300, "burst": 500} if stock else {"qps": qps, "burst": max(1, qps // 10)},
        "controller": {
            "groupKindConcurrency": {
                **(workers if stock else dict.fromkeys(workers, 32)),
                "LocalQueue.kueue.x-k8s.io": 5,
                "ClusterQueue.kueue.x-k8s.io": 5,
            }
        },
        "featureGates": dict.fromkeys(gates, True),
    }


@contextmanager
def staged(command: str, config: Json, crds: Path | None) -> Iterator[Subject]:
    """A subject that is yet to be started. Without a folder of CRDs it gets those that trimtab generates."""
    with fresh_plane() as plane:
        plane.apply(*([crds] if crds else map(crd_for, KINDS)))
        file = plane.directory / "config.yaml"
        file.write_text(json.dumps(config))
        with Subject(command.replace("{config}", shlex.quote(str(file))), plane) as subject:
            yield subject
