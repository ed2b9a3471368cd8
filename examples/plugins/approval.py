"""Holds Workloads until their namespace is approved: `trimtab run queue examples/plugins/approval.py`."""

from trimtab import Context
from trimtab.kube.builtin.core import Namespace
from trimtab.queue.api import Workload
from trimtab.queue.checks import Verdict, admission_check


@admission_check("studio.example/approval", watches=[Namespace])
async def approval(workload: Workload, ctx: Context[Workload]) -> Verdict:
    if ctx.require(Namespace, workload.namespace).metadata.labels.get("studio.example/approved") == "true":
        return Verdict("Ready")
    return Verdict("Pending", f"Label the namespace {workload.namespace} with studio.example/approved=true")
