"""One pass over a dispatched Workload.

A job is created on a worker only after `status.clusterName` names that worker, and the name is written only while
the job is on no other. Whatever is found anywhere else is removed. That is all that keeps a job in one place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

from prometheus_client import Counter

from trimtab import Context, KubeError, Waiting, now, replace, together
from trimtab.queue.api import (
    MultiKueueCluster,
    Workload,
    WorkloadStatus,
    conditions,
    keys,
    reasons,
    states,
    transitions,
)
from trimtab.queue.checks.verdicts import Verdict, checks_of, is_live, record
from trimtab.queue.jobs import workloads
from trimtab.queue.metrics.scope import replica_role
from trimtab.queue.multikueue.clusters import config_of
from trimtab.queue.multikueue.nomination import Nomination, nominate
from trimtab.queue.multikueue.site import Site
from trimtab.queue.multikueue.subjects import Subject, chooses, is_copy_of, was_replaced
from trimtab.queue.multikueue.survey import AFTER_REFUSAL, Means, Survey

LONGEST_DELAY_SECONDS = 60
LOOK_AGAIN = timedelta(seconds=2)
_FINAL = (reasons.SUCCEEDED, reasons.FAILED, reasons.FAILED_TO_START)


class Journey(Survey):
    """For a Workload that exists."""

    def __init__(self, ctx: Context[Workload], means: Means, workload: Workload) -> None:
        super().__init__(ctx, means, workload.key)
        self.workload = workload
        self.check = next(iter(checks_of(keys.MULTIKUEUE_CONTROLLER, workload, ctx.get)), None)
        self.clusters: Sequence[str] = ()
        """Those of the MultiKueueConfig, if there is one."""
        self.ran_before = workload.status.scheduling_stats is not None

    async def run(self) -> None:
        workload, check = self.workload, self.check
        if check:
            with suppress(Waiting):  # the AdmissionCheck says what is wrong
                self.clusters = (await config_of(self.ctx, check.name)).clusters
        self.declared = [self.means.workers.named(name) for name in self.clusters if self._is_declared(name)]
        await self.look(Subject.of(workload))
        if await self._take_result():
            return
        if not is_live(workload):
            # The worker has to find a replaced slice, to credit its quota to the next.
            if not (was_replaced(workload) and self._next_slice_waits()):
                await self.withdraw()
        elif check and check.state in ("Retry", "Rejected"):
            return
        elif workload.status.cluster_name:
            await self._follow(workload.status.cluster_name)
        elif check is None or states.is_admitted(workload):  # it was admitted before the queue had this check
            await together(map(self.clear, self.sites.values()))
        elif refusal := self._refusal():
            await self._say(Verdict("Rejected", refusal))
        elif self.originals and self.clusters:
            await self._seek(self.clusters)

    def _is_declared(self, name: str) -> bool:
        return self.ctx.get(MultiKueueCluster, name) is not None

    def _next_slice_waits(self) -> bool:
        return self.home is not None and any(is_live(each) and not states.is_admitted(each) for each in self.family)

    def _refusal(self) -> str | None:
        if self.subject is None:
            return "It has no job that could be dispatched"
        if self.framework is None:
            return f"A {self.subject.kind} of {self.subject.api_version} cannot be dispatched"
        return next(filter(None, (self.carrier(each).refusal() for each in self.originals)), None)

    async def _take_result(self) -> bool:
        """A job that has ended on its worker ends here. So does one that succeeded before it could be taken back."""
        workload = self.workload
        for site in () if states.is_finished(workload) else self.sites.values():
            end = site.copy and site.stands_for(workload) and states.condition_if(site.copy, conditions.FINISHED)
            if end and self._is_final(site, end.reason):
                # The watch of the jobs may be behind that of the Workloads.
                jobs = site.jobs.items()
                await self.mirror({n: job if self.read(job).outcome() else await site.reread(job) for n, job in jobs})
                await workloads.finish(self.ctx, workload, end.reason, end.message)
                return True
        return False

    def _is_final(self, site: Site, reason: str) -> bool:
        if site.name == self.workload.status.cluster_name:
            return reason in _FINAL
        return reason == reasons.SUCCEEDED and site.runs and self.home is None

    async def _seek(self, clusters: Sequence[str]) -> None:
        """Offers the Workload to the nominated workers, and chooses the first that admits it."""
        if leftovers := [site for site in self.sites.values() if site.runs and site.name != self.home]:
            await self._say(
                Verdict("Pending", f"It is being stopped on {', '.join([each.name for each in leftovers])}")
            )
            await together(site.stop() if self.awaits(site) else self.clear(site) for site in leftovers)
            return
        if not self.home and (doubted := self.in_doubt()):
            await self._say(Verdict("Pending", f"It may still run on {', '.join(doubted)}, which cannot be reached"))
            return
        if any(check.state != "Ready" and check != self.check for check in self.workload.status.admission_checks):
            return
        nominated = self._nominate(clusters)
        if nominated.widens_in:
            self.ctx.requeue(after=nominated.widens_in)
        asked = [site for site in self.sites.values() if site.name in nominated.clusters and site.name in clusters]
        on_record = self.workload.status.nominated_cluster_names
        if winners := [site for site in asked if site.name in on_record and self._has_admitted(site)]:
            await self._choose(min(winners, key=lambda site: self._rank(site, clusters)))
            return
        await together(self._offer(site) if site in asked else self.clear(site) for site in self.sites.values())
        news = [f"It waits for room on {', '.join(nominated.clusters)}" if nominated.clusters else "No worker is asked"]
        news += (f"{name}: {fault}" for name, fault in sorted(self.faults.items()))
        await self._say(Verdict("Pending", "; ".join(news)), self._nominating(nominated.clusters))

    def _nominate(self, clusters: Sequence[str]) -> Nomination:
        workload = self.workload
        if self.home or not chooses(workload, self.family):
            return Nomination((self.home,) if self.home else ())
        down = set(clusters).difference(worker.name for worker in self.declared if not worker.fault)
        return nominate(workload, clusters, down, self.means.config, now())

    def _nominating(self, names: tuple[str, ...]) -> Callable[[WorkloadStatus], WorkloadStatus]:
        """What an external dispatcher has written meanwhile stands."""
        seen = self.workload.status.nominated_cluster_names
        return lambda status: (
            replace(status, nominated_cluster_names=names) if status.nominated_cluster_names == seen else status
        )

    @staticmethod
    def _rank(site: Site, clusters: Sequence[str]) -> tuple[str, int]:
        assert site.copy
        return str(states.since(site.copy, conditions.ADMITTED)), clusters.index(site.name)

    def _has_admitted(self, site: Site) -> bool:
        copy = site.copy
        if copy is None or states.condition_if(copy, conditions.DEACTIVATION_TARGET):
            return False
        return site.stands_for(self.workload) and is_live(copy) and states.is_admitted(copy)

    async def _offer(self, site: Site) -> None:
        """One worker's refusal must not keep the Workload from the others."""
        assert self.framework
        copy, view = site.copy, self.framework.view
        try:
            if not site.link.cache.served(view):
                raise KubeError(f"it does not serve {view.api.resource}")
            if copy is None:
                await site.offer(self.workload, self.means.config.file.multi_kueue.origin)
                self._count(self.means.dispatched, site)
            elif site.stands_for(self.workload) and copy.spec.active and not states.is_finished(copy):
                await site.refresh(self.workload)
            else:
                await self.clear(site)
        except KubeError as error:
            self.fail(site.name, error)

    async def _choose(self, site: Site) -> None:
        """The next pass, which this write brings, makes the job."""

        def chosen(status: WorkloadStatus) -> WorkloadStatus:
            if site.name not in status.nominated_cluster_names:
                return status
            return replace(status, cluster_name=site.name, nominated_cluster_names=())

        await self._say(Verdict("Pending", f"It is being sent to {site.name}"), chosen)

    async def _follow(self, name: str) -> None:
        others = (self.clear(other) for other in self.sites.values() if other.name != name)
        await together([self._attend(name), *others])

    async def _attend(self, name: str) -> None:
        site = self.sites.get(name)
        if site is None:
            if patience := self.means.workers.patience_with(self.means.workers.named(name)):
                self.ctx.requeue(after=patience)
            else:
                await self._retry(f"The worker {name} has been out of reach for too long")
        elif name != self.home or name not in (self.clusters or [name]):
            await self._retry(f"The worker {name} is no longer one for this job")
        elif self._has_admitted(site):
            await self._keep_running(site)
        elif site.copy and was_replaced(site.copy):
            return
        elif site.copy and (end := states.condition_if(site.copy, conditions.FINISHED)):
            # It may well end the same way again.
            delay = min(2 ** min((self.check and self.check.retry_count) or 0, 6), LONGEST_DELAY_SECONDS)
            await self._retry(f"The worker {name} has given it up: {end.message}", timedelta(seconds=delay))
        else:
            eviction = site.copy and states.condition_if(site.copy, conditions.EVICTED)
            await self._retry(
                f"The worker {name} " + (f"evicted it: {eviction.message}" if eviction else "has lost it")
            )

    async def _keep_running(self, site: Site) -> None:
        workload, starting = self.workload, self.check is not None and self.check.state == "Pending"
        missing = [self.carrier(each) for each in self.unfinished() if each.name not in site.jobs]
        if not starting and any(carrier.is_made_once for carrier in missing):
            await self._retry(f"Its job has been deleted on the worker {site.name}")
            return
        await site.refresh(workload)
        origin = self.means.config.file.multi_kueue.origin
        try:
            await together(site.create(each.job.view, each.manifest(workload, origin)) for each in missing)
        except KubeError as error:
            if not starting:
                raise
            await self._say(Verdict("Pending", f"The worker {site.name} did not take the job: {error}", AFTER_REFUSAL))
            return
        wanted = {each.name: each for each in self.originals if not each.deleting}
        leaving = any(copy.deleting for copy in site.jobs.values())
        for name, copy in site.jobs.items():
            if name in wanted and is_copy_of(copy, wanted[name]):
                await site.edit(copy, partial(self.carrier(wanted[name]).forward, workload=workload))
            else:
                await site.delete(copy)
                leaving = True
        await self.mirror(site.jobs)
        if starting and leaving:  # its going may wake only the Workload that it was made for
            self.ctx.requeue(after=LOOK_AGAIN)
        elif starting and wanted:
            await self._hand_over(site)

    async def _hand_over(self, site: Site) -> None:
        if not site.jobs:
            await self.come_to_rest()
        verdict = Verdict("Ready", f"The worker {site.name} has admitted it")
        if await self._say(verdict, _placed_by_worker):
            self._count(self.means.admitted, site)
            self.ctx.event("MultiKueue", verdict.message)

    async def _retry(self, message: str, after: timedelta | None = None) -> None:
        if self.check:
            await self._say(Verdict("Retry", message, after))
        else:  # the check has been taken off its queue
            await self.ctx.writer.update_status(
                self.workload, lambda current: transitions.evict(current, reasons.ADMISSION_CHECK, message, now())
            )
        self.ctx.event("MultiKueue", message, warning=True)

    async def _say(
        self, verdict: Verdict, also: Callable[[WorkloadStatus], WorkloadStatus] = lambda same: same
    ) -> bool:
        """Returns whether the verdict stands."""
        assert self.check
        written = await record(self.ctx, self.workload, [self.check.name], verdict, also)
        return any(check.name == self.check.name for check in states.checks_in(written, verdict.state))

    def _count(self, counter: Counter, site: Site) -> None:
        assert self.workload.status.admission
        counter.labels(self.workload.status.admission.cluster_queue, site.name, replica_role(self.means.config)).inc()


def _placed_by_worker(status: WorkloadStatus) -> WorkloadStatus:
    """The manager has no nodes to choose among, and would otherwise wait for a topology assignment."""
    assert status.admission
    assignments = tuple(
        replace(given, delayed_topology_request="Ready") if given.delayed_topology_request else given
        for given in status.admission.pod_set_assignments
    )
    return replace(status, admission=replace(status.admission, pod_set_assignments=assignments))
