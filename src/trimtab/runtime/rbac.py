"""The least rights with which an operator works, from what it declares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from trimtab.kube.builtin.cluster import CustomResourceDefinition, Lease, SubjectAccessReview, TokenReview
from trimtab.kube.builtin.core import Event, Secret
from trimtab.kube.listing import EVERYTHING
from trimtab.kube.model import Json
from trimtab.kube.resource import Resource
from trimtab.runtime.controller import Controller
from trimtab.runtime.operator import Operator
from trimtab.runtime.rights import READ, Right, Role
from trimtab.runtime.webhook_entries import CONFIGURATIONS

RBAC = "rbac.authorization.k8s.io"


def rules_by_namespace(operator: Operator, home: str) -> dict[str, list[Json]]:
    """The rules for each namespace, and under `""` those for the whole cluster. `home` is where it runs."""
    return _rules(_rights(operator, home))


def cluster_role(role: Role) -> Json:
    """It has no label of ours, so that it can be applied over an upstream's role of the same name."""
    metadata: Json = {"name": role.name, **({"labels": dict.fromkeys(role.part_of, "true")} if role.part_of else {})}
    gathering = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {role.gathers: "true"}}]}}
    content = gathering if role.gathers else {"rules": _rules(role.rights).get("", [])}
    return {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": metadata, **content}


def _rules(rights: Iterable[Right]) -> dict[str, list[Json]]:
    verbs: dict[tuple[str, str, tuple[str, ...], str], set[str]] = {}
    for right in rights:
        api = right.kind.api
        resource = f"{api.plural}/{right.subresource}".rstrip("/")
        entry = right.namespace if api.namespaced else "", api.group, tuple(right.names), resource
        verbs.setdefault(entry, set()).update(right.verbs.split())
    resources: dict[tuple[str, str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (namespace, group, names, resource), granted in sorted(verbs.items()):
        resources.setdefault((namespace, group, names, tuple(sorted(granted))), []).append(resource)
    rules: dict[str, list[Json]] = {}
    for (namespace, group, names, shared), kinds in resources.items():
        rule = {"apiGroups": [group], "resources": kinds, "resourceNames": list(names), "verbs": list(shared)}
        rules.setdefault(namespace, []).append({field: value for field, value in rule.items() if value})
    return rules


def _rights(operator: Operator, home: str) -> Iterator[Right]:
    settings = operator.settings
    yield from operator.rights
    for kind in operator.kinds:
        yield _scoped(operator, kind, READ)
    for controller in operator.controllers:
        yield from _controller_rights(operator, controller)
    for part in operator.work:
        yield from part.rights
        if election := operator.election_of(part):
            yield Right(Lease, "get watch create patch", namespace=election.namespace or home)
    if settings.events:
        yield Right(Event, "create patch")
    if settings.secure_metrics:
        yield from (Right(TokenReview, "create"), Right(SubjectAccessReview, "create"))
    if operator.webhooks:
        yield from (Right(kind, "get create patch delete", names=[operator.object_name]) for kind in CONFIGURATIONS)
    if operator.converted_kinds:
        yield Right(
            CustomResourceDefinition, "get patch", names=[kind.api.resource for kind in operator.converted_kinds]
        )
    if operator.serves_webhooks and not settings.webhooks.certificates:
        # The manifests hold the empty Secret, since a right to create cannot be limited to a name.
        yield Right(Secret, "get patch", namespace=home, names=[operator.webhook_secret])


def _controller_rights(operator: Operator, controller: Controller[Any]) -> Iterator[Right]:
    kind = controller.kind
    if "status" in kind.__struct_fields__ and (controller.ready is not None or not kind.api.external):
        yield _scoped(operator, kind, "patch", "status")
    if controller.finalizers:
        yield _scoped(operator, kind, "patch")
    if controller.owns:
        # Needed for blockOwnerDeletion, where the API server enforces rights on owner references.
        yield _scoped(operator, kind, "update", "finalizers")
    for child in controller.owns:
        yield _scoped(operator, child, "create patch delete")


def _scoped(operator: Operator, kind: type[Resource], verbs: str, subresource: str = "") -> Right:
    scope = operator.scopes.get(kind, EVERYTHING)
    return Right(
        kind, verbs, subresource=subresource, namespace=scope.namespace, names=[scope.name] if scope.name else ()
    )
