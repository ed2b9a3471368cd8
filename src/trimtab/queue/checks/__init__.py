"""Admission checks that run inside the operator. `admission_check` is the API for writing one."""

from trimtab.queue.checks.custom import CustomCheck, admission_check
from trimtab.queue.checks.verdicts import Verdict

__all__ = ["CustomCheck", "Verdict", "admission_check"]
