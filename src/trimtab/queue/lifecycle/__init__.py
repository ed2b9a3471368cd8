"""The life of a Workload apart from scheduling: checks, stops, time limits, requeueing and removal."""

from __future__ import annotations

from trimtab import Part
from trimtab.queue.config import Configuration
from trimtab.queue.lifecycle.references import admission_checks, priority_classes
from trimtab.queue.lifecycle.workloads import workload_controller


def parts(config: Configuration) -> list[Part]:
    return [workload_controller(config), admission_checks(), priority_classes()]
