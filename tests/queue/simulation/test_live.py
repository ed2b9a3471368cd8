"""A simulation, a recording and a shadow, all of one run of the operator on a real API server."""

import asyncio
import json
import sys

import pytest

from tests.queue.simulation.world import FLAVOR, jobs, played, queue
from trimtab import Launch, now, replace
from trimtab.kube.model import convert
from trimtab.queue import operator
from trimtab.queue.api import LocalQueue, Workload, states, transitions
from trimtab.queue.simulation.inputs import read_history
from trimtab.queue.simulation.recorder import opened, recorder
from trimtab.testing import eventually

PREEMPTS = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
QUEUES = [queue(name, 4, cohortName="c", preemption=PREEMPTS) for name in ("x", "y")]
HISTORY = jobs("a,x,0,50,4", "b,x,1,60,3,-1", "c,y,2,9,3", "d,y,3,30,2,5", "e,x,4,17,4,9", "f,y,5,13,1,1", "g,x,6,99,9")


@pytest.fixture
def plane(start_plane):
    return start_plane()


async def test_all_agree_with_a_live_run(plane, client, proxy, run_operator, trimtab_run, tmp_path):
    """The live cluster gets the same submissions and endings, one by one, and must hold the same jobs after each."""
    replay = played(QUEUES, HISTORY)
    assert sum(run.preempted_by is not None for run in replay.runs) >= 2
    await run_operator(operator(Launch()))
    shadow = trimtab_run("queue", "--shadow", kubeconfig=proxy.kubeconfig)
    for obj in FLAVOR, *QUEUES:
        await client.create(obj)
    for name in "xy":
        manifest = {"metadata": {"name": name, "namespace": "default"}, "spec": {"clusterQueue": name}}
        await client.create(convert(manifest, LocalQueue))

    async def change(name, transition):
        await writer.update_status(await client.get(Workload, name, "default"), transition)

    async def holders():
        workloads = await client.list(Workload)
        for evicted in filter(states.is_evicted, workloads):
            await change(evicted.name, lambda workload: transitions.release_quota(workload, now()))
        return {int(each.name) for each in workloads if states.holds_quota(each)}

    await eventually(lambda: "shadowing" in shadow.output())
    with opened(tmp_path / "recording") as file:
        recording = await run_operator(recorder(file))
        writer = recording.cluster.writer
        for moment in sorted({job.submitted for job in HISTORY} | {run.end for run in replay.runs}):
            for run in replay.runs:
                if run.end == moment and not run.preempted_by:
                    await change(f"{run.job:09}", lambda workload: transitions.finish(workload, "Succeeded", "", now()))
            for number, job in enumerate(HISTORY):
                if job.submitted == moment:
                    workload = replay.setting.workload(job, number)
                    manifest = replace(workload, metadata=replace(workload.metadata, uid="")).manifest()
                    [container] = manifest["spec"]["podSets"][0]["template"]["spec"]["containers"]
                    container["env"] = [{"name": "TOKEN", "value": "hunter2"}]
                    await client.create_from(Workload, manifest)
            await eventually(holders, equals={run.job for run in replay.runs if run.start <= moment < run.end})
        await recording.stop()

    recorded = sorted(read_history(tmp_path / "recording").jobs, key=lambda job: job.name)
    assert [(job.queue, job.priority, job.ended) for job in recorded] == [
        (job.queue, job.priority, job.name != "g") for job in HISTORY
    ]
    assert "hunter2" not in (tmp_path / "recording").read_text()
    command = ["-m", "trimtab", "queue", "simulate", "-ojson", f"--kubeconfig={plane.kubeconfig}"]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    total = json.loads((await process.communicate())[0])["total"]["before"]
    assert (total["jobs"], total["neverAdmitted"]) == (7, 1)

    await asyncio.to_thread(shadow.stop)
    [summary] = [json.loads(line) for line in shadow.output().splitlines() if '"compared"' in line]
    preemptions = sum(run.preempted_by is not None for run in replay.runs)
    assert (summary["same"], summary["different"]) == (len(replay.runs) + preemptions, 0)
    assert {request.method for request in proxy.requests} == {"GET"}
