import pickle
from typing import Annotated

import msgspec
import pytest

from trimtab.kube.builtin.core import Secret
from trimtab.kube.model import Model, convert
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Api, ObjectMeta, Resource
from trimtab.kube.schema import Immutable
from trimtab.kube.status import Status, with_condition


class PolicySpec(Model):
    host_name: Annotated[str, Immutable]
    memory: Quantity | None = None


class PolicyStatus(Status):
    available: int = 0


class Policy(Resource, api="web.example/v1", namespaced=False):
    spec: PolicySpec
    status: PolicyStatus | None = None


def test_the_class_names_the_kind():
    assert Policy.api == Api("web.example", "v1", "Policy", "policies", namespaced=False)


def test_unknown_fields_are_ignored_and_defaults_omitted():
    policy = convert({"metadata": {"name": "a"}, "spec": {"hostName": "h", "memory": "1.5Gi", "new": 1}}, Policy)
    assert policy.manifest() == {
        "apiVersion": "web.example/v1",
        "kind": "Policy",
        "metadata": {"name": "a"},
        "spec": {"hostName": "h", "memory": "1536Mi"},
    }


def test_a_bad_field_is_named():
    with pytest.raises(msgspec.ValidationError, match=r"'1K' is not a quantity.*\$\.spec\.memory"):
        convert({"spec": {"hostName": "h", "memory": "1K"}}, Policy)


def test_spec_and_status_are_frozen():
    policy = Policy(spec=PolicySpec(host_name="h"), status=PolicyStatus())
    with pytest.raises(AttributeError):
        policy.spec.host_name = "other"
    with pytest.raises(AttributeError):
        policy.status.available = 1


def test_a_shape_can_be_served_under_another_name():
    api = Api("mail.example", "v2", "Mailbox", "mailboxes")
    assert Policy.served_as(api) is Policy.served_as(api)
    assert (Policy.served_as(api).api, Policy.api.kind) == (api, "Policy")


def test_a_secret_does_not_show_its_data():
    assert "hunter2" not in repr(Secret(metadata=ObjectMeta(name="s"), data={"password": b"hunter2"}))


def test_copying_a_quantity_leaves_zero_alone():
    assert pickle.loads(pickle.dumps(Quantity("2Gi"))) == Quantity("2Gi")
    assert Quantity().nano == 0


def test_a_condition_keeps_its_time_until_its_status_changes():
    first = with_condition((), "Ready", False, "Starting", at="then")
    assert with_condition(first, "Ready", False, "Stuck", at="now")[0].last_transition_time == "then"
    assert with_condition(first, "Ready", True, "Up", at="now")[0].last_transition_time == "now"
