"""Field types that Kueue's kinds share.

Limits are `Schema` markers and not `msgspec.Meta`: the API server has enforced them, so decoding need not.
"""

from __future__ import annotations

from typing import Annotated, Literal

from trimtab.kube.builtin.pods import Toleration
from trimtab.kube.quantity import Quantity
from trimtab.kube.schema import ListMap, Rule, Schema
from trimtab.kube.status import MAX_MESSAGE, Condition

GROUP = "kueue.x-k8s.io"
API = f"{GROUP}/v1beta2"

DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
QUALIFIED_NAME = rf"({DNS_SUBDOMAIN}/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])"
TAINT_EFFECTS = "['NoSchedule', 'PreferNoSchedule', 'NoExecute']"


def items(most: int, *, least: int = 0) -> Schema:
    return Schema({"maxItems": most} | ({"minItems": least} if least else {}))


def length(most: int, *, least: int = 0) -> Schema:
    return Schema({"maxLength": most} | ({"minLength": least} if least else {}))


def matching(pattern: str) -> Schema:
    return Schema({"pattern": f"^{pattern}$"})


def cel_unchanged(path: str) -> str:
    """For an optional field. Comparing CEL's optionals is shorter, but the server cannot bound what that costs."""
    return f"(has(self.{path}) ? has(oldSelf.{path}) && self.{path} == oldSelf.{path} : !has(oldSelf.{path}))"


Int32 = Annotated[int, Schema({"format": "int32"})]
Count = Annotated[Int32, Schema({"minimum": 0})]
Positive = Annotated[Int32, Schema({"minimum": 1})]

ObjectName = Annotated[str, length(253), matching(DNS_SUBDOMAIN)]
PodSetName = Annotated[str, length(63), matching(DNS_LABEL)]
CheckName = Annotated[str, length(316, least=1)]

Resources = dict[str, Quantity]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]

_CONDITION_FIELDS = {
    "type": {"type": "string", "maxLength": 316, "pattern": f"^{QUALIFIED_NAME}$"},
    "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
    "reason": {"type": "string", "maxLength": 1024, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
    "message": {"type": "string", "maxLength": MAX_MESSAGE},
    "lastTransitionTime": {"type": "string", "format": "date-time"},
}
_StrictCondition = Annotated[
    Condition,
    Schema(
        {
            "required": list(_CONDITION_FIELDS),
            "properties": _CONDITION_FIELDS | {"observedGeneration": {"type": "integer", "minimum": 0}},
        }
    ),
]
Conditions = Annotated[tuple[_StrictCondition, ...], ListMap("type"), items(16)]

Tolerations = Annotated[
    tuple[Toleration, ...],
    items(8),
    Rule(
        "self.all(t, has(t.key) || (has(t.operator) && t.operator == 'Exists'))",
        "a toleration without a key needs the operator Exists",
    ),
    Rule(
        "self.all(t, !has(t.tolerationSeconds) || (has(t.effect) && t.effect == 'NoExecute'))",
        "tolerationSeconds needs the effect NoExecute",
    ),
    Rule(
        "self.all(t, !has(t.operator) || t.operator == 'Equal' || t.operator == 'Exists')",
        "the operator of a toleration is Equal or Exists",
    ),
    Rule(
        "!self.exists(t, has(t.value) && has(t.operator) && t.operator == 'Exists')",
        "a toleration with the operator Exists takes no value",
    ),
    Rule(
        f"self.all(t, !has(t.effect) || t.effect in {TAINT_EFFECTS})",
        "the effect of a toleration is NoSchedule, PreferNoSchedule or NoExecute",
    ),
]
