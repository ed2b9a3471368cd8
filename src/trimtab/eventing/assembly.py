"""The operator's parts, and how it sits in a cluster."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from trimtab import (
    EDIT,
    EDITORS,
    READ,
    VIEWERS,
    AlreadyExists,
    Client,
    Cluster,
    Election,
    Installation,
    Launch,
    ObjectMeta,
    Operator,
    Right,
    Role,
    Scope,
    Settings,
    Task,
    UsageError,
)
from trimtab.eventing.admission.webhooks import WEBHOOKS
from trimtab.eventing.api.kinds import Broker, EventType, Trigger
from trimtab.eventing.api.names import OIDC_LABEL
from trimtab.eventing.api.policies import EventPolicy
from trimtab.eventing.config.environment import PORT_IN_CLUSTER, SERVICES, TLS_PORT_IN_CLUSTER, Environment
from trimtab.eventing.config.live import Configuration
from trimtab.eventing.config.maps import LEADER_ELECTION, read_election
from trimtab.eventing.controllers.broker import brokers
from trimtab.eventing.controllers.policy import policies
from trimtab.eventing.controllers.sugar import namespace_sugar, trigger_sugar
from trimtab.eventing.controllers.trigger import triggers
from trimtab.eventing.data_plane import data_plane, keep_house, record_event_types
from trimtab.eventing.security.certificates import TLS_SECRETS
from trimtab.eventing.storage import with_log
from trimtab.kube.builtin.cluster import SubjectAccessReview
from trimtab.kube.builtin.core import ConfigMap, Namespace, Secret, Service, ServiceAccount

_KINDS = Broker, Trigger, EventPolicy, EventType
_DUCKS = ("addressable", "channelable", "source", "crossnamespace-subscribable")


def assemble(launch: Launch) -> Operator:
    environment = Environment.read(
        {"SYSTEM_NAMESPACE": launch.namespace} if launch.installing else os.environ, launch.in_cluster
    )
    system = environment.system_namespace

    def lease(program: str, reconciler: str) -> Election:
        """Knative's name for it, so that the two never act at once."""
        name = f"{program}.knative.dev.eventing.pkg.reconciler.{reconciler}.reconciler"
        return Election(name=name, namespace=system, identity=environment.pod_name, buckets=1, adjust=_configured)

    @asynccontextmanager
    async def configuration(cluster: Cluster) -> AsyncIterator[Configuration]:
        await _make_room_for_leases(cluster, system)
        async with Configuration(environment).watching(cluster) as current:
            yield current

    return Operator(
        brokers(lease("mt-broker-controller", "broker")),
        triggers(lease("mt-broker-controller", "broker.trigger")),
        namespace_sugar(lease("controller", "sugar.namespace")),
        trigger_sugar(lease("controller", "sugar.trigger")),
        policies(lease("controller", "eventpolicy")),
        *WEBHOOKS,
        Task("housekeeping", keep_house, leader=False),
        Task("event-types", record_event_types, watches=[EventType], leader=False),
        name="eventing",
        crds=_KINDS,
        scopes={ServiceAccount: Scope(labels=OIDC_LABEL)},
        provide=[configuration, data_plane],
        settings=Settings(probes=":8080", metrics=":9090") if launch.in_cluster or launch.installing else Settings(),
        rights=[
            Right(ConfigMap, "get list watch"),
            Right(Service, "list watch"),
            Right(Broker, "create"),
            Right(Broker, "update", subresource="finalizers"),
            Right(Secret, "list watch", namespace=system, names=TLS_SECRETS),
            Right(ServiceAccount, "create", subresource="token"),
            Right(SubjectAccessReview, "create"),
            Right(EventType, "create"),
        ],
        installation=with_log(
            Installation(
                environment={
                    "SYSTEM_NAMESPACE": {"fieldRef": {"fieldPath": "metadata.namespace"}},
                    "POD_NAME": {"fieldRef": {"fieldPath": "metadata.name"}},
                },
                services={name: {80: PORT_IN_CLUSTER, 443: TLS_PORT_IN_CLUSTER} for name in SERVICES},
                aggregates=[{f"duck.knative.dev/{duck}": "true"} for duck in _DUCKS],
                roles=[
                    Role("trimtab-eventing-viewer", [Right(kind, READ) for kind in _KINDS], part_of=[VIEWERS]),
                    Role("trimtab-eventing-editor", [Right(kind, EDIT) for kind in _KINDS], part_of=[EDITORS]),
                ],
            ),
            os.environ,
        ),
    )


async def _configured(election: Election, client: Client) -> Election:
    found = await client.find(ConfigMap, LEADER_ELECTION, election.namespace)
    try:
        return read_election(found.data if found else None, election)
    except ValueError as error:
        raise UsageError(f"{LEADER_ELECTION}: {error}") from None


async def _make_room_for_leases(cluster: Cluster, namespace: str) -> None:
    await cluster.cache.synced([Namespace])
    if not cluster.cache.get(Namespace, namespace):
        with suppress(AlreadyExists):
            await cluster.client.create(Namespace(metadata=ObjectMeta(name=namespace)))
