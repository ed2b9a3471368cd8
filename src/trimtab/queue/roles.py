"""The roles that an administrator gives to people. The two that get bound have Kueue's names, as do the labels."""

from __future__ import annotations

from trimtab import EDIT, READ, VIEWERS, Right, Role
from trimtab.queue.api import KINDS, LocalQueue, Workload
from trimtab.queue.config import Configuration
from trimtab.queue.jobs.frameworks import BUILT_IN

BATCH_USERS = "rbac.kueue.x-k8s.io/batch-user"
BATCH_ADMINS = "rbac.kueue.x-k8s.io/batch-admin"


def roles(config: Configuration) -> list[Role]:
    enabled = [framework.view for framework in BUILT_IN if framework.name in config.frameworks]
    # Queueing Pods or Deployments is no reason to let anybody make them.
    jobs = [Right(kind, f"{READ} {EDIT}") for kind in enabled if kind.api.group not in ("", "apps")]
    return [
        Role("kueue-batch-user-role", gathers=BATCH_USERS),
        Role("kueue-batch-admin-role", gathers=BATCH_ADMINS),
        Role("trimtab-queue-viewer", [Right(Workload, READ), Right(LocalQueue, READ)], part_of=[VIEWERS, BATCH_USERS]),
        Role("trimtab-queue-job-editor", jobs, part_of=[BATCH_USERS, BATCH_ADMINS]),
        Role("trimtab-queue-editor", [Right(kind, f"{READ} {EDIT}") for kind in KINDS], part_of=[BATCH_ADMINS]),
    ]
