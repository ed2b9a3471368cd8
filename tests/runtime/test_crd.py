from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Annotated, Any, Literal

import msgspec
import pytest
from msgspec import Meta

from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.builtin.pods import PodTemplateSpec
from trimtab.kube.errors import Invalid, UsageError
from trimtab.kube.model import Json, Model, convert
from trimtab.kube.quantity import Quantity
from trimtab.kube.resource import Resource, ResourceMeta
from trimtab.kube.schema import Column, Immutable, ListMap, ListSet, Opaque, Rule, Schema
from trimtab.kube.status import Status
from trimtab.runtime.crd import crd_for


class Tier(Enum):
    GOLD = "Gold"
    TIN = "Tin"


class Port(Model):
    name: str = ""
    number: int | str = 0


class Outer(Model):
    inner: Port | None = None


class ShopSpec(Model):
    """What to sell."""

    host_name: Annotated[str, Immutable, Column, Meta(min_length=2, pattern="^[a-z]+$", description="Where.")]
    replicas: Annotated[int, Meta(ge=0, lt=10)] = 1
    share: Annotated[float, Meta(gt=0)] | None = None
    tier: Tier = Tier.TIN
    mode: Literal["Fast", "Safe"] | None = None
    limit: int | None = 5
    memory: Quantity | None = None
    logo: bytes = b""
    opens: Annotated[datetime | None, Column(wide=True)] = None
    ports: Annotated[tuple[Port, ...], ListMap("name"), Meta(max_length=2)] = ()
    tags: Annotated[tuple[str, ...], ListSet] = ()
    weights: Annotated[dict[str, int], Schema({"maxProperties": 1})] = {}
    anything: Any = None
    settings: Json = {}
    raw: msgspec.Raw = msgspec.Raw()
    partial: Annotated[Outer, Opaque] | None = None
    whole: Outer | None = None
    template: PodTemplateSpec | None = None
    embedded: ConfigMap | None = None


class ShopStatus(Status):
    sold: Annotated[int, Column] = 0


class Shop(Resource, api="crd.example/v1", older_versions=("v1beta1",), short_names=("shp",), categories=("trade",)):
    """A place to buy things."""

    rules = (Rule("self.metadata.name != 'closed'", "that name is taken"),)
    spec: ShopSpec
    status: ShopStatus | None = None


class Tree(Model):
    children: tuple["Tree", ...] = ()


@pytest.fixture(scope="module")
def shops(plane):
    plane.apply(crd_for(Shop))
    return "/apis/crd.example/v1/namespaces/default/shops"


@pytest.fixture
def create(plane, shops):
    def create(spec, name="a", query="?dryRun=All"):
        body = {"apiVersion": "crd.example/v1", "kind": "Shop", "metadata": {"name": name}}
        return plane.request("POST", shops + query, body | {"spec": {"hostName": "ab"} | spec})

    return create


def test_defaults_are_filled_in_but_zeros_are_not(create):
    assert create({})["spec"] == {"hostName": "ab", "replicas": 1, "tier": "Tin", "limit": 5}


def test_every_kind_of_value_survives_the_server(create):
    spec = {
        "hostName": "ab",
        "replicas": 0,
        "share": 0.5,
        "tier": "Gold",
        "mode": "Safe",
        "limit": None,
        "memory": "1.5Gi",
        "logo": "AAE=",
        "opens": "2030-01-02T03:04:05Z",
        "ports": [{"name": "a", "number": 80}, {"name": "b", "number": "http"}],
        "tags": ["a", "b"],
        "weights": {"a": 1},
        "anything": [1, {"a": "b"}],
        "settings": {"a": {"b": [1]}},
        "raw": {"a": 1},
        "partial": {"unknown": 1, "inner": {"unknown": 2}},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "workingDir": "/"}]}},
        "embedded": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "b"}},
    }
    stored = create(spec)
    assert stored["spec"] == spec
    read = convert(stored, Shop).spec
    assert (read.limit, read.memory, read.logo) == (None, Quantity("1536Mi"), b"\0\1")
    assert read.opens == datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_unknown_fields_of_a_complete_model_are_pruned(create):
    assert create({"whole": {"unknown": 1, "inner": {"unknown": 2}}})["spec"]["whole"] == {"inner": {}}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("hostName", None),
        ("hostName", "a"),
        ("hostName", "AB"),
        ("replicas", -1),
        ("replicas", 10),
        ("replicas", "1"),
        ("share", 0),
        ("tier", "Lead"),
        ("mode", "fast"),
        ("memory", "1K"),
        ("logo", "not base64"),
        ("opens", "tomorrow"),
        ("ports", [{"name": "a"}, {"name": "a"}]),
        ("ports", [{"name": "a"}, {"name": "b"}, {"name": "c"}]),
        ("ports", [{"number": True}]),
        ("tags", ["a", "a"]),
        ("weights", {"a": "b"}),
        ("weights", {"a": 1, "b": 2}),
        ("settings", []),
    ],
)
def test_the_server_refuses_what_the_type_forbids(create, field, value):
    with pytest.raises(Invalid, match=f"spec.{field}"):
        create({field: value})


def test_rules_are_enforced(plane, shops, create):
    with pytest.raises(Invalid, match="that name is taken"):
        create({}, "closed")
    create({}, "fixed", query="")
    with pytest.raises(Invalid, match="immutable"):
        plane.request("PATCH", f"{shops}/fixed", {"spec": {"hostName": "cd"}})


def test_kubectl_shows_columns_under_every_name(plane, shops, create):
    create({}, "shown", query="")
    plane.request("PATCH", f"{shops}/shown/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    heading, row = (line.split() for line in plane.kubectl("get", "shp", "shown").splitlines())
    assert heading == ["NAME", "HOST", "NAME", "SOLD", "READY", "AGE"]
    assert row[:4] == ["shown", "ab", "0", "True"]
    assert "OPENS" in plane.kubectl("get", "trade", "-o", "wide")


def test_older_versions_are_served_too(plane, shops):
    plane.apply("{apiVersion: crd.example/v1beta1, kind: Shop, metadata: {name: old}, spec: {hostName: ab}}")
    assert plane.request("GET", f"{shops}/old")["spec"]["hostName"] == "ab"


def test_docstrings_and_descriptions_are_published():
    schema = crd_for(Shop)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    spec = schema["properties"]["spec"]
    assert (schema["description"], spec["description"]) == ("A place to buy things.", "What to sell.")
    assert spec["properties"]["hostName"]["description"] == "Where."


def test_a_kind_without_a_status_has_no_such_subresource():
    class Flag(Resource, api="crd.example/v1", namespaced=False):
        pass

    spec = crd_for(Flag)["spec"]
    assert spec["scope"] == "Cluster"
    assert "subresources" not in spec["versions"][0]
    assert [column["name"] for column in spec["versions"][0]["additionalPrinterColumns"]] == ["Age"]


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Tree, r"Bad.spec.children\[\*\]: Tree contains itself"),
        (Port | str, "only possible union"),
        (tuple[int, str], "one type of item"),
        (timedelta, "no timedelta"),
        (Literal["a", 1], "all text or all integers"),
        (Annotated[str, ListSet], "marks a list"),
        (Annotated[tuple[Port, ...], ListMap("id")], "must name a scalar field"),
    ],
)
def test_a_type_that_no_crd_can_hold_is_explained(annotation, message):
    bad = ResourceMeta("Bad", (Resource,), {"__annotations__": {"spec": annotation}}, api="crd.example/v1")
    with pytest.raises(UsageError, match=message):
        crd_for(bad)


def test_only_kinds_of_our_own_get_a_crd():
    class Bare(Resource, api="web/v1"):
        pass

    with pytest.raises(UsageError, match="external"):
        crd_for(ConfigMap)
    with pytest.raises(UsageError, match="group with a dot"):
        crd_for(Bare)
