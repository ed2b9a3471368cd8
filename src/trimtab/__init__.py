"""Kubernetes operators in Python. This is the API for their authors; built-in kinds are in `trimtab.kube.builtin`.

Each name is imported when first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

_EXPORTS = {
    "msgspec": "Meta field",
    "msgspec.structs": "replace",
    "trimtab.kube.client": "Client",
    "trimtab.kube.conversion": "Conversion",
    "trimtab.kube.credentials": "Credentials load_credentials",
    "trimtab.kube.errors": "AlreadyExists ApiError Conflict Forbidden Invalid KubeError NotFound Unreachable"
    " UsageError",
    "trimtab.kube.listing": "Malformed Scope",
    "trimtab.kube.model": "Json Model",
    "trimtab.kube.quantity": "Quantity",
    "trimtab.kube.reshaping": "Reshaping",
    "trimtab.kube.resource": "Api Key ObjectMeta OwnerReference Resource now",
    "trimtab.kube.schema": "Column Immutable ListMap ListSet Opaque Rule Schema",
    "trimtab.kube.selectors": "LabelSelector",
    "trimtab.kube.status": "BareStatus Condition Conditions Status find_condition holds with_condition "
    "without_condition",
    "trimtab.runtime.access": "Access bearer_token on_path on_resource",
    "trimtab.runtime.admission": "Denied Review Selection Webhook mutating validating",
    "trimtab.runtime.backoff": "Backoff",
    "trimtab.runtime.cache": "Cache by_owner",
    "trimtab.runtime.cluster": "Cluster",
    "trimtab.runtime.context": "Context",
    "trimtab.runtime.controller": "Controller Watch",
    "trimtab.runtime.election": "Election NotLeading",
    "trimtab.runtime.files": "private_directory state_home write_private",
    "trimtab.runtime.listeners": "bind_address listening",
    "trimtab.runtime.logs": "get_logger set_log_level",
    "trimtab.runtime.manager": "Manager",
    "trimtab.runtime.operator": "Launch Operator Part Task",
    "trimtab.runtime.outcomes": "Stalled Waiting",
    "trimtab.runtime.priority": "Priority",
    "trimtab.runtime.probes": "Route",
    "trimtab.runtime.remote": "Remote UnsafeKubeconfig confined_credentials",
    "trimtab.runtime.rights": "EDIT EDITORS READ VIEWERS Right Role",
    "trimtab.runtime.settings": "Installation Settings TlsPolicy WebhookSettings",
    "trimtab.runtime.slots": "Rate",
    "trimtab.runtime.store": "Index Store",
    "trimtab.runtime.tls": "ForThisRun FromFolder InSecret ServingTls serving_context",
    "trimtab.runtime.together": "together",
    "trimtab.runtime.tracing": "NO_SPAN Span SpanExport Tracer",
    "trimtab.runtime.workqueue": "WorkQueue",
    "trimtab.runtime.writer": "Writer",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from msgspec import Meta as Meta, field as field
    from msgspec.structs import replace as replace

    from trimtab.kube.client import Client as Client
    from trimtab.kube.conversion import Conversion as Conversion
    from trimtab.kube.credentials import Credentials as Credentials, load_credentials as load_credentials
    from trimtab.kube.errors import (
        AlreadyExists as AlreadyExists,
        ApiError as ApiError,
        Conflict as Conflict,
        Forbidden as Forbidden,
        Invalid as Invalid,
        KubeError as KubeError,
        NotFound as NotFound,
        Unreachable as Unreachable,
        UsageError as UsageError,
    )
    from trimtab.kube.listing import Malformed as Malformed, Scope as Scope
    from trimtab.kube.model import Json as Json, Model as Model
    from trimtab.kube.quantity import Quantity as Quantity
    from trimtab.kube.reshaping import Reshaping as Reshaping
    from trimtab.kube.resource import (
        Api as Api,
        Key as Key,
        ObjectMeta as ObjectMeta,
        OwnerReference as OwnerReference,
        Resource as Resource,
        now as now,
    )
    from trimtab.kube.schema import (
        Column as Column,
        Immutable as Immutable,
        ListMap as ListMap,
        ListSet as ListSet,
        Opaque as Opaque,
        Rule as Rule,
        Schema as Schema,
    )
    from trimtab.kube.selectors import LabelSelector as LabelSelector
    from trimtab.kube.status import (
        BareStatus as BareStatus,
        Condition as Condition,
        Conditions as Conditions,
        Status as Status,
        find_condition as find_condition,
        holds as holds,
        with_condition as with_condition,
        without_condition as without_condition,
    )
    from trimtab.runtime.access import (
        Access as Access,
        bearer_token as bearer_token,
        on_path as on_path,
        on_resource as on_resource,
    )
    from trimtab.runtime.admission import (
        Denied as Denied,
        Review as Review,
        Selection as Selection,
        Webhook as Webhook,
        mutating as mutating,
        validating as validating,
    )
    from trimtab.runtime.backoff import Backoff as Backoff
    from trimtab.runtime.cache import Cache as Cache, by_owner as by_owner
    from trimtab.runtime.cluster import Cluster as Cluster
    from trimtab.runtime.context import Context as Context
    from trimtab.runtime.controller import Controller as Controller, Watch as Watch
    from trimtab.runtime.election import Election as Election, NotLeading as NotLeading
    from trimtab.runtime.files import (
        private_directory as private_directory,
        state_home as state_home,
        write_private as write_private,
    )
    from trimtab.runtime.listeners import bind_address as bind_address, listening as listening
    from trimtab.runtime.logs import get_logger as get_logger, set_log_level as set_log_level
    from trimtab.runtime.manager import Manager as Manager
    from trimtab.runtime.operator import Launch as Launch, Operator as Operator, Part as Part, Task as Task
    from trimtab.runtime.outcomes import Stalled as Stalled, Waiting as Waiting
    from trimtab.runtime.priority import Priority as Priority
    from trimtab.runtime.probes import Route as Route
    from trimtab.runtime.remote import (
        Remote as Remote,
        UnsafeKubeconfig as UnsafeKubeconfig,
        confined_credentials as confined_credentials,
    )
    from trimtab.runtime.rights import (
        EDIT as EDIT,
        EDITORS as EDITORS,
        READ as READ,
        VIEWERS as VIEWERS,
        Right as Right,
        Role as Role,
    )
    from trimtab.runtime.settings import (
        Installation as Installation,
        Settings as Settings,
        TlsPolicy as TlsPolicy,
        WebhookSettings as WebhookSettings,
    )
    from trimtab.runtime.slots import Rate as Rate
    from trimtab.runtime.store import Index as Index, Store as Store
    from trimtab.runtime.tls import (
        ForThisRun as ForThisRun,
        FromFolder as FromFolder,
        InSecret as InSecret,
        ServingTls as ServingTls,
        serving_context as serving_context,
    )
    from trimtab.runtime.together import together as together
    from trimtab.runtime.tracing import NO_SPAN as NO_SPAN, Span as Span, SpanExport as SpanExport, Tracer as Tracer
    from trimtab.runtime.workqueue import WorkQueue as WorkQueue
    from trimtab.runtime.writer import Writer as Writer
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return __all__
