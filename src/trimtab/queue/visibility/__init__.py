"""The aggregated API `visibility.kueue.x-k8s.io`, which says where each pending Workload stands in line."""

from __future__ import annotations

from trimtab import READ, VIEWERS, Cluster, Json, Launch, Right, Task
from trimtab.kube.builtin.cluster import SubjectAccessReview, TokenReview
from trimtab.kube.builtin.core import ConfigMap
from trimtab.queue.config import Configuration
from trimtab.queue.roles import BATCH_ADMINS, BATCH_USERS
from trimtab.queue.scheduler import kinds_for
from trimtab.queue.visibility.names import AUTHENTICATION, DEFAULT_PORT, GROUP, SERVICE, VERSIONS, api_service


def parts(config: Configuration) -> list[Task]:
    async def run(cluster: Cluster) -> None:
        from trimtab.queue.visibility.serving import serve

        await serve(config, cluster)

    rights = [
        Right(ConfigMap, READ, namespace=AUTHENTICATION.namespace, names=[AUTHENTICATION.name]),
        Right(TokenReview, "create"),
        Right(SubjectAccessReview, "create"),
    ]
    task = Task("visibility", run, watches=kinds_for(config), leader=False, rights=rights)
    return [task] if config.enabled("VisibilityOnDemand") else []


def services(config: Configuration) -> dict[str, dict[int, int]]:
    port = config.file.visibility_server.bind_port or DEFAULT_PORT
    return {SERVICE: {443: port}} if config.enabled("VisibilityOnDemand") else {}


def manifests(config: Configuration, launch: Launch) -> list[Json]:
    """The registrations, and a role for each of the two views that an administrator can hand out."""
    if not config.enabled("VisibilityOnDemand"):
        return []
    roles = [
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {
                "name": f"trimtab-queue-pending-workloads-{short}-viewer",
                "labels": dict.fromkeys(labels, "true"),
            },
            "rules": [{"apiGroups": [GROUP], "resources": [f"{plural}/pendingworkloads"], "verbs": ["get"]}],
        }
        for short, plural, labels in (
            ("cq", "clusterqueues", [VIEWERS, BATCH_ADMINS]),
            ("lq", "localqueues", [VIEWERS, BATCH_ADMINS, BATCH_USERS]),
        )
    ]
    return [*roles, *(api_service(version, launch.namespace, SERVICE, 443) for version in VERSIONS)]
