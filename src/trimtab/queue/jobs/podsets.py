"""A job's roles as pod sets, and whether a Workload still stands for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import msgspec

from trimtab.kube.builtin.pods import Container
from trimtab.kube.model import Json, encode, plain
from trimtab.kube.quantity import Quantity
from trimtab.queue.api import PodSet, Workload, states
from trimtab.queue.jobs.document import Document, Unqueueable
from trimtab.queue.jobs.framework import Framework, Role
from trimtab.queue.jobs.placement import MAPS
from trimtab.queue.jobs.topology import topology_request


def pod_sets(job: Framework) -> tuple[PodSet, ...]:
    """Raises `Unqueueable` or `Missing` if the job does not say what it needs."""
    return tuple(pod_set(job, role) for role in job.roles())


def pod_set(job: Framework, role: Role) -> PodSet:
    template = job.template(role)
    if role.count < 0:
        raise Unqueueable(f"{role.path}: there cannot be {role.count} pods")
    request = None
    if job.config.enabled("TopologyAwareScheduling"):
        request = topology_request(role, template.annotations, template.path("metadata.annotations"))
    result = PodSet(
        name=role.name.lower(),
        template=msgspec.Raw(encode(_storable(template, role.spec_only))),
        count=role.count,
        min_count=role.min_count if job.config.enabled("PartialAdmission") else None,
        topology_request=request,
    )
    try:
        _ = result.pod
    except msgspec.ValidationError as error:
        raise Unqueueable(f"{role.path} is no pod template: {error}") from None
    return result


def _storable(template: Document, spec_only: bool) -> Json:
    """A copy that the schema of a Workload accepts, which is stricter than that of a pod."""
    copy = Document({"spec": plain(template.mapping("spec"))}, template.origin)
    marks = {} if spec_only else {"labels": template.labels, "annotations": template.annotations}
    copy.merge("metadata", {field: entries for field, entries in marks.items() if entries})
    if not copy.sequence("spec.containers"):
        raise Unqueueable(f"{template.path('spec.containers')} must list a container")
    for container in containers(copy):
        if variables := container.parts("env"):
            container.put("env", list({each.get("name", ""): each.data for each in variables}.values()))
        _respell(container, only_fractions=False)
    return copy.data


def containers(template: Document) -> list[Document]:
    return template.parts("spec.initContainers") + template.parts("spec.containers")


def quote_fractions(job: Framework) -> None:
    """A CRD refuses `cpu: 0.5` unless it is quoted. Kueue's webhook rewrites it, and manifests rely on that."""
    for role in job.roles():
        for container in containers(job.part(role.path)):
            _respell(container, only_fractions=True)


def _respell(container: Document, *, only_fractions: bool) -> None:
    for field in ("resources.requests", "resources.limits"):
        amounts = container.mapping(field)
        for name, amount in amounts.items():
            if type(amount) is float or not only_fractions:
                amounts[name] = str(quantity(amount, container.path(field)))


def quantity(amount: str | int | float, where: str) -> Quantity:
    try:
        return Quantity(amount)
    except (ValueError, TypeError) as error:
        raise Unqueueable(f"{where}: {error}") from None


def stands_for(workload: Workload, job: Framework, wanted: Sequence[PodSet]) -> bool:
    """Whether the Workload asks for what the job, whose pod sets are `wanted`, needs now."""
    queued = workload.spec.pod_sets
    if workload.spec.maximum_execution_time_seconds != job.max_seconds or len(queued) != len(wanted):
        return False
    admission = workload.status.admission
    granted = {given.name: given.count for given in admission.pod_set_assignments} if admission else {}
    for old, new in zip(queued, wanted, strict=True):
        running = granted.get(old.name) if old.min_count else None
        sizes = {running or old.count, old.count} if job.suspended else {running or old.count}
        if new.count not in sizes or new.min_count != old.min_count or not same_pods(old, new):
            return False
        # An admission adds tolerations to the job.
        if not states.is_admitted(workload) and old.pod.spec.tolerations != new.pod.spec.tolerations:
            return False
    return True


def same_steering(workload: Workload, wanted: Sequence[PodSet]) -> bool:
    """Whether the Workload has the job's labels, annotations and node selectors, which a stop restores from it."""

    def maps(pod_set: PodSet) -> list[Json]:
        template = Document(msgspec.json.decode(pod_set.template))
        return [template.mapping(path) for path in MAPS]

    return list(map(maps, workload.spec.pod_sets)) == list(map(maps, wanted))


def same_pods(old: PodSet, new: PodSet) -> bool:
    """Only what is run and what it costs is compared: other fields are defaulted differently by each schema."""
    before, after = old.pod.spec, new.pod.spec
    return (
        before.resources == after.resources
        and _essence(before.init_containers) == _essence(after.init_containers)
        and _essence(before.containers or ()) == _essence(after.containers or ())
    )


def _essence(containers: Iterable[Container]) -> list[tuple[object, ...]]:
    return [(each.name, each.image, each.resources, each.restart_policy) for each in containers]
