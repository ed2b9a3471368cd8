"""Queues a kind of your own: `trimtab run queue examples/plugins/render.py`."""

from collections.abc import Iterator

from trimtab.queue.jobs import Framework, Role


class Render(Framework, api="studio.example/v1"):
    """A coordinator and its workers. Its own controller runs them while `spec.paused` is not true."""

    suspend_field = "spec.paused"
    succeeded_condition = "Rendered"

    def roles(self) -> Iterator[Role]:
        yield Role("coordinator", "spec.coordinator")
        yield Role("workers", "spec.worker", count=self.get("spec.workers", 1))

    @property
    def active(self) -> bool:
        return self.get("status.runningPods", 0) > 0
