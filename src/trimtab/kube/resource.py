"""Objects that the API server stores, and what identifies them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import msgspec

from trimtab.kube.conversion import Conversion
from trimtab.kube.model import Json, Model, ModelMeta, plain
from trimtab.kube.schema import Column, Rule


def now() -> datetime:
    """The present, in the whole seconds that Kubernetes stores."""
    return datetime.now(UTC).replace(microsecond=0)


class Key(NamedTuple):
    """Where an object lives. The namespace of a cluster-wide object is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, slots=True)
class Api:
    """How the API server names a kind."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True
    older_versions: tuple[str, ...] = ()
    """Used, in this order, where the server does not serve `version`. The same type must fit them."""
    conversions: tuple[Conversion, ...] = ()
    """Older versions of another shape."""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    external: bool = False
    """Somebody else defines this kind and the type is only a view of it, so no CRD is made from it."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def versions(self) -> tuple[str, ...]:
        """All that the type can work with, the preferred one first."""
        return self.version, *self.older_versions, *(conversion.version for conversion in self.conversions)

    @property
    def resource(self) -> str:
        """The name that kubectl and a CRD use, such as `jobs.batch`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def answers_to(self, typed: str) -> bool:
        """Whether kubectl would take this word, such as `job`, `Jobs` or `job.batch`, for the kind."""
        name, _, group = typed.lower().partition(".")
        names = (self.kind.lower(), self.plural, *self.short_names)
        return name in names and group in ("", self.group, f"{self.version}.{self.group}")


class OwnerReference(Model, gc=False):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None

    def is_a(self, kind: type[Resource]) -> bool:
        """Whether the owner is of that kind, at any version."""
        return self.kind == kind.api.kind and self.api_version.rpartition("/")[0] == kind.api.group


class ObjectMeta(Model, gc=False):
    name: str = ""
    namespace: str = ""
    generate_name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        """The one owner that manages this object."""
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class ResourceMeta(ModelMeta):
    """Turns the class keywords of a resource into its `Api`."""

    def __new__(
        cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], api: str | Api = "", **options: Any
    ) -> Any:
        if api and isinstance(api, str):
            group, _, version = api.rpartition("/")
            kind = options.pop("kind", name)
            plural = options.pop("plural", None) or _plural(kind)
            given = {field: options.pop(field) for field in Api.__dataclass_fields__ if field in options}
            api = Api(group, version, kind, plural, **given)
        return super().__new__(cls, name, bases, namespace | ({"api": api} if api else {}), **options)


def _plural(kind: str) -> str:
    return re.sub(r"(s|x|z|ch|sh)$", r"\1e", re.sub(r"(?<![aeiou])y$", "ie", kind.lower())) + "s"


class Resource(Model, metaclass=ResourceMeta):
    """An object in the API server: `class Site(Resource, api="web.example/v1")`.

    The other fields of `Api` are class keywords too. `kind` defaults to the name of the class.
    """

    api: ClassVar[Api]
    columns: ClassVar[tuple[Column, ...]] = ()
    """kubectl columns besides those that fields are marked with."""
    rules: ClassVar[tuple[Rule, ...]] = ()
    """CEL rules on the whole object."""

    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @classmethod
    def served_as(cls, api: Api) -> type[Self]:
        """The same fields under another name, for kinds that share a shape or are found by discovery."""
        renamed: type[Self] = _renamed(cls, api)
        return renamed

    def manifest(self) -> Json:
        """The object as it would stand in a file."""
        return {"apiVersion": self.api.api_version, "kind": self.api.kind, **plain(self)}


@cache
def _renamed(kind: type[Resource], api: Api) -> Any:
    return ResourceMeta(api.kind, (kind,), {"__module__": kind.__module__}, api=api)


R = TypeVar("R", bound=Resource)
