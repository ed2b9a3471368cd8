"""Where a job is, here and on every worker, and taking it back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from prometheus_client import Counter

from trimtab import Context, Json, Key, KubeError, NotFound, now, together
from trimtab.kube.diff import merge_patch
from trimtab.kube.model import plain
from trimtab.queue.api import Workload, conditions, states
from trimtab.queue.config import Configuration
from trimtab.queue.jobs import Framework
from trimtab.queue.jobs.view import JobView
from trimtab.queue.multikueue.carriers import Carrier, carrier_for
from trimtab.queue.multikueue.catalogue import Catalogue
from trimtab.queue.multikueue.site import Site
from trimtab.queue.multikueue.subjects import BY_SUBJECT, Subject, home_of, is_copy_of
from trimtab.queue.multikueue.workers import Link, Worker, Workers

AFTER_REFUSAL = timedelta(seconds=10)


@dataclass(frozen=True)
class Means:
    """What all passes share."""

    config: Configuration
    catalogue: Catalogue
    workers: Workers
    dispatched: Counter
    admitted: Counter


class Survey:
    """It needs only the key of the Workload, which may be gone."""

    def __init__(self, ctx: Context[Any], means: Means, key: Key) -> None:
        self.ctx = ctx
        self.means = means
        self.key = key
        self.ran_before = False
        self.declared: Sequence[Worker] = ()
        """The workers that its admission check can use."""
        self.subject: Subject | None = None
        self.framework: type[Framework] | None = None
        self.originals: list[JobView] = []
        self.family: Sequence[Workload] = ()
        self.home: str | None = None
        self.sites: dict[str, Site] = {}
        """The workers that can be reached."""
        self.faults: dict[str, str] = {}

    async def look(self, subject: Subject | None) -> None:
        ctx, means = self.ctx, self.means
        self.subject = subject
        self.framework = await means.catalogue.find(ctx, subject) if subject else None
        links = {worker.name: worker.link for worker in means.workers if worker.link and worker.connected}
        if subject and self.framework:
            for name, link in links.items():
                try:
                    await link.follow(self.framework.view)
                except KubeError as error:
                    self.fail(name, error)
            self.originals = await means.catalogue.originals(ctx, self.framework, subject)
        # Nothing is awaited from here on, so the home and the sites are of one instant.
        self.family = tuple(ctx.lookup(BY_SUBJECT, subject)) if subject else ()
        self.home = home_of(self.family)
        for name, link in links.items():
            if link.open and name not in self.faults:
                self.sites[name] = self._site(name, link)

    def _site(self, name: str, link: Link) -> Site:
        return Site(name, link, self.key, self.subject, self.framework.view if self.framework else None)

    def fail(self, worker: str, error: KubeError) -> None:
        self.faults[worker] = str(error)
        self.ctx.requeue(after=AFTER_REFUSAL)

    def read(self, obj: JobView) -> Framework:
        assert self.framework
        return self.framework(plain(obj), self.means.config, self.ctx.get)

    def carrier(self, original: JobView) -> Carrier:
        carrier = carrier_for(type(job := self.read(original)))
        assert carrier
        return carrier(job)

    def unfinished(self) -> list[JobView]:
        return [each for each in self.originals if not each.deleting and not self.read(each).outcome()]

    def in_doubt(self) -> list[str]:
        """The workers out of reach on which the job may be running, and that have not been given up on yet."""
        names = []
        for worker in self.means.workers:
            if worker.name in self.sites or not (patience := self.means.workers.patience_with(worker)):
                continue
            last = self._site(worker.name, worker.link) if worker.link else None
            # An eviction erases the name of the worker, and the reply to creating the job may have been lost.
            suspect = last.copy is not None if last else worker in self.declared
            if (last and last.runs) or (self.ran_before and suspect):
                names.append(worker.name)
                self.ctx.requeue(after=patience)
        return names

    def awaits(self, site: Site) -> bool:
        """Whether that worker is still given time to stop the pods. It gives their quota back once they are gone."""
        copy = site.copy
        if not (site.runs and copy and states.is_reserved(copy)) or states.is_finished(copy):
            return False
        evicted = states.since(copy, conditions.EVICTED)
        if evicted is None:
            return True
        left = evicted + self.means.config.file.multi_kueue.worker_lost_timeout - now()
        if waiting := left > timedelta(0):
            self.ctx.requeue(after=left)
        return waiting

    async def withdraw(self) -> None:
        """Removes everything from the workers, but for a job that another Workload keeps there."""
        homeless = self.home is None and bool(self.unfinished())
        stopping = [site for site in self.sites.values() if homeless and self.awaits(site)]
        if homeless and not stopping and not self.in_doubt():
            await self.come_to_rest()
        await together(site.stop() if site in stopping else self.clear(site) for site in self.sites.values())

    async def clear(self, site: Site) -> None:
        await site.clear(with_jobs=site.name != self.home)

    async def come_to_rest(self) -> None:
        await together(self.set_status(each, lambda carrier: carrier.at_rest()) for each in self.unfinished())

    async def mirror(self, copies: dict[str, JobView]) -> None:
        def status_of(copy: JobView, carrier: Carrier) -> Json:
            return carrier.mirrored(self.read(copy))

        pairs = ((each, copies[each.name]) for each in self.originals if each.name in copies)
        await together(
            self.set_status(each, partial(status_of, copy)) for each, copy in pairs if is_copy_of(copy, each)
        )

    async def set_status(self, original: JobView, status_of: Callable[[Carrier], Json]) -> None:
        def patch_for(current: JobView) -> Json | None:
            carrier = self.carrier(current)
            if carrier.refusal() or carrier.job.outcome():
                return None
            # A schema may forbid an empty status, as TrainJob's does.
            old, new = ({"status": status} if status else {} for status in (carrier.status, status_of(carrier)))
            return merge_patch(old, new)

        with suppress(NotFound):
            await self.ctx.writer.update_with(original, patch_for, subresource="status")
