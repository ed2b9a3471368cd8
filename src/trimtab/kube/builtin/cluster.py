"""The kinds with which an operator takes its place in a cluster."""

from __future__ import annotations

import msgspec

from trimtab.kube.model import Model
from trimtab.kube.resource import Resource


class LeaseSpec(Model):
    """The times stay text: they are another machine's clock, and only ever compared for change."""

    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class Lease(Resource, api="coordination.k8s.io/v1", external=True):
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class CustomResourceDefinition(Resource, api="apiextensions.k8s.io/v1", namespaced=False, external=True):
    pass


class MutatingWebhookConfiguration(Resource, api="admissionregistration.k8s.io/v1", namespaced=False, external=True):
    pass


class ValidatingWebhookConfiguration(Resource, api="admissionregistration.k8s.io/v1", namespaced=False, external=True):
    pass


class UserInfo(Model):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class SelfSubjectReviewStatus(Model):
    user_info: UserInfo


class SelfSubjectReview(Resource, api="authentication.k8s.io/v1", namespaced=False, external=True):
    status: SelfSubjectReviewStatus | None = None


class TokenReviewStatus(Model):
    authenticated: bool = False
    user: UserInfo = msgspec.field(default_factory=UserInfo)
    audiences: tuple[str, ...] = ()


class TokenReview(Resource, api="authentication.k8s.io/v1", namespaced=False, external=True):
    """Without its spec, so that the token is never part of a value that may be logged."""

    status: TokenReviewStatus = msgspec.field(default_factory=TokenReviewStatus)


class SubjectAccessReviewStatus(Model):
    allowed: bool = False


class SubjectAccessReview(Resource, api="authorization.k8s.io/v1", namespaced=False, external=True):
    status: SubjectAccessReviewStatus = msgspec.field(default_factory=SubjectAccessReviewStatus)
