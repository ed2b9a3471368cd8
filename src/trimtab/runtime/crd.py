"""The CustomResourceDefinition that a resource type stands for."""

from __future__ import annotations

from trimtab.kube.errors import UsageError
from trimtab.kube.model import Json
from trimtab.kube.resource import Resource
from trimtab.kube.schema import Column
from trimtab.kube.status import Status, status_type
from trimtab.runtime.openapi import describe

_READY = Column("Ready", '.status.conditions[?(@.type=="Ready")].status', "string")
_AGE = Column("Age", ".metadata.creationTimestamp", "date")


def crd_for(kind: type[Resource]) -> Json:
    """Raises UsageError, naming the field, if the type says something that a CRD cannot."""
    api = kind.api
    if api.external:
        raise UsageError(f"{kind.__name__} is declared external, so no CRD is made from it")
    if "." not in api.group:
        raise UsageError(f'{kind.__name__} needs a group with a dot in it, as in api="web.example/v1"')
    schema, marked_columns = describe(kind)
    version: Json = {
        "name": api.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "additionalPrinterColumns": [_printer_column(column) for column in _columns(kind, marked_columns)],
    }
    if "status" in schema["properties"]:
        version["subresources"] = {"status": {}}
    names = {
        "kind": api.kind,
        "listKind": f"{api.kind}List",
        "plural": api.plural,
        "singular": api.kind.lower(),
        "shortNames": list(api.short_names),
        "categories": list(api.categories),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": api.resource},
        "spec": {
            "group": api.group,
            "names": {field: value for field, value in names.items() if value},
            "scope": "Namespaced" if api.namespaced else "Cluster",
            "versions": [version, *(version | {"name": name, "storage": False} for name in api.older_versions)],
        },
    }


def _columns(kind: type[Resource], marked: list[Column]) -> list[Column]:
    declared = [*marked, *kind.columns]
    defaults = [_READY, _AGE] if issubclass(status_type(kind) or object, Status) else [_AGE]
    taken = {column.name.lower() for column in declared}
    return declared + [column for column in defaults if column.name.lower() not in taken]


def _printer_column(column: Column) -> Json:
    priority = {"priority": 1} if column.wide else {}
    return {"name": column.name, "type": column.type or "string", "jsonPath": column.path} | priority
