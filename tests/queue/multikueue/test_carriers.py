"""What is sent to a worker, and what a pass makes of what it finds there."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from trimtab import ObjectMeta
from trimtab.kube.model import convert, plain
from trimtab.queue.api import Workload, keys
from trimtab.queue.config import Configuration
from trimtab.queue.config.sections import File
from trimtab.queue.jobs import Document
from trimtab.queue.jobs.frameworks import appwrapper, batch, jobset, kubeflow, ray, trainjob
from trimtab.queue.multikueue.carriers import carrier_for
from trimtab.queue.multikueue.journey import Journey

CONFIG = Configuration(File())
WORKLOAD = Workload(metadata=ObjectMeta(name="wl", namespace="team"))


def original(framework, uid="first", config=CONFIG, **fields):
    job = framework({"metadata": {"name": "it", "namespace": "team", "uid": uid}}, config, lambda *_: None)
    job.put(framework.managed_by_field, keys.MULTIKUEUE_CONTROLLER)
    for path, value in fields.items():
        job.put(path, value)
    return job


def carrier(job):
    return carrier_for(type(job))(job)


def copy_of(job):
    return Document(carrier(job).manifest(WORKLOAD, "origin"))


@pytest.mark.parametrize(
    "framework",
    [appwrapper.AppWrapper, kubeflow.TFJob, kubeflow.MPIJob, ray.RayCluster, ray.RayJob, trainjob.TrainJob],
)
def test_only_the_copy_is_left_to_its_own_controller(framework):
    job = original(framework)
    copy = copy_of(job)
    assert copy.find(framework.managed_by_field) is None
    assert (copy.annotations[keys.PREBUILT_WORKLOAD], copy.labels[keys.MULTIKUEUE_ORIGIN]) == ("wl", "origin")
    assert carrier(job).refusal() is None
    job.put(framework.managed_by_field, framework.own_controller)
    assert "would run here too" in carrier(job).refusal()


@pytest.mark.parametrize(
    ("framework", "field"),
    [
        (batch.Job, "spec.ttlSecondsAfterFinished"),
        (jobset.JobSet, "spec.ttlSecondsAfterFinished"),
        (kubeflow.PyTorchJob, "spec.runPolicy.ttlSecondsAfterFinished"),
        (kubeflow.MPIJob, "spec.runPolicy.ttlSecondsAfterFinished"),
    ],
)
def test_a_copy_does_not_delete_itself_before_its_end_is_seen(framework, field):
    job = original(framework, **{field: 0})
    assert (copy_of(job).find(field), job.find(field)) == (None, 0)


def test_a_ray_job_keeps_the_delay_before_its_cluster_is_shut_down():
    field = "spec.ttlSecondsAfterFinished"
    assert copy_of(original(ray.RayJob, **{field: 60})).find(field) == 60


def test_a_ray_cluster_that_would_resize_its_own_copy_is_refused():
    assert (
        "enableInTreeAutoscaling"
        in carrier(original(ray.RayCluster, **{"spec.enableInTreeAutoscaling": True})).refusal()
    )


def test_a_train_job_leaves_the_managers_patch_behind():
    patches = [{"manager": "me"}, {"manager": trainjob.OUR_MANAGER}]
    job = original(trainjob.TrainJob, **{"spec.runtimePatches": patches})
    assert copy_of(job).find("spec.runtimePatches") == [{"manager": "me"}]


@pytest.mark.parametrize(("gate", "served"), [(True, "new"), (False, "old")])
def test_a_ray_service_passes_on_what_it_serves(gate, served):
    config = Configuration(File(feature_gates={"MultiKueueRemoteSpecSync": gate}))
    job = original(ray.RayService, config=config, **{"spec.serveConfigV2": "old"})
    copy = copy_of(job)
    job.put("spec.serveConfigV2", "new")
    carrier(job).forward(copy, WORKLOAD)
    assert copy.find("spec.serveConfigV2") == served


def starting(job, copy):
    """A pass for a job whose worker has been chosen, and already has something of that name."""
    journey = Journey(Mock(writer=AsyncMock()), SimpleNamespace(config=CONFIG), WORKLOAD)
    journey.framework, journey.originals = type(job), [convert(plain(job.data), job.view)]
    journey.check, journey._hand_over = SimpleNamespace(state="Pending"), AsyncMock()
    return journey, AsyncMock(jobs={"it": convert(copy.data, job.view)})


async def test_a_job_is_not_taken_for_an_earlier_one_of_its_name():
    journey, site = starting(original(jobset.JobSet, "second"), copy_of(original(jobset.JobSet, "first")))
    await journey._keep_running(site)
    site.delete.assert_awaited_once_with(site.jobs["it"])
    journey.ctx.writer.update_with.assert_not_called()
    journey._hand_over.assert_not_called()
    journey.ctx.requeue.assert_called()


@pytest.mark.parametrize("made_by_kueue", [False, True])
async def test_its_own_copy_is_kept_and_mirrored(made_by_kueue):
    copy = copy_of(job := original(jobset.JobSet))
    if made_by_kueue:
        copy.put("metadata.annotations", {keys.PREBUILT_WORKLOAD: "wl"})
    journey, site = starting(job, copy)
    await journey._keep_running(site)
    site.delete.assert_not_called()
    journey.ctx.writer.update_with.assert_awaited_once()
    journey._hand_over.assert_awaited_once()
