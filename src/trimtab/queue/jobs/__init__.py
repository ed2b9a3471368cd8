"""Queueing jobs of any kind. This is the API for adding a kind; docs/jobs.md has the guide."""

from trimtab.queue.jobs.document import Document, Unqueueable
from trimtab.queue.jobs.framework import Framework, Missing, Outcome, Role
from trimtab.queue.jobs.placement import Placement
from trimtab.queue.jobs.view import view_of

__all__ = ["Document", "Framework", "Missing", "Outcome", "Placement", "Role", "Unqueueable", "view_of"]
