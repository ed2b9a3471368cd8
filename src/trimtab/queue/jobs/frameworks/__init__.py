"""The frameworks that are built in."""

from trimtab.queue.jobs.framework import Framework
from trimtab.queue.jobs.frameworks.appwrapper import AppWrapper
from trimtab.queue.jobs.frameworks.batch import Job
from trimtab.queue.jobs.frameworks.jobset import JobSet
from trimtab.queue.jobs.frameworks.kubeflow import JAXJob, MPIJob, PaddleJob, PyTorchJob, TFJob, XGBoostJob
from trimtab.queue.jobs.frameworks.pod import Pod
from trimtab.queue.jobs.frameworks.ray import RayCluster, RayJob, RayService
from trimtab.queue.jobs.frameworks.serving import Deployment, LeaderWorkerSet, StatefulSet
from trimtab.queue.jobs.frameworks.spark import SparkApplication
from trimtab.queue.jobs.frameworks.tekton import PipelineRun
from trimtab.queue.jobs.frameworks.trainjob import TrainJob

BUILT_IN: tuple[type[Framework], ...] = (
    *(Job, Pod, Deployment, StatefulSet, LeaderWorkerSet, JobSet, AppWrapper, PipelineRun, SparkApplication),
    *(RayJob, RayCluster, RayService, TrainJob, MPIJob, PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob),
)
