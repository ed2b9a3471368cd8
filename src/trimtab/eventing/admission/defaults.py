"""What an object gets when it leaves it out. These edit plain manifests, so no field is lost."""

from trimtab import Json
from trimtab.eventing.api.kinds import BROKER_LABEL, CLASS_ANNOTATION, GROUP
from trimtab.eventing.config.maps import BrokerDefaults
from trimtab.kube.model import plain
from trimtab.kube.names import label_value_fault

CREATOR = f"{GROUP}/creator"
LAST_MODIFIER = f"{GROUP}/lastModifier"


def default_broker(broker: Json, namespace: str, defaults: BrokerDefaults) -> None:
    annotations, spec = _section(broker["metadata"], "annotations"), _section(broker, "spec")
    if broker_class := annotations.get(CLASS_ANNOTATION) or defaults.broker_class(namespace):
        annotations[CLASS_ANNOTATION] = broker_class
    template = defaults.template(namespace, broker_class)
    for name, value in (("config", template.config), ("delivery", template.delivery)):
        if spec.get(name) is None and value:
            spec[name] = plain(value)
    _place(spec, namespace, "config")
    _place(spec, namespace, "delivery", "deadLetterSink", "ref")


def default_trigger(trigger: Json, namespace: str) -> None:
    spec = _section(trigger, "spec")
    _section(spec, "filter")
    _place(spec, namespace, "subscriber", "ref")
    _place(spec, namespace, "delivery", "deadLetterSink", "ref")
    if (broker := spec.get("broker") or (spec.get("brokerRef") or {}).get("name")) and not label_value_fault(broker):
        _section(trigger["metadata"], "labels")[BROKER_LABEL] = broker


def default_policy(policy: Json, namespace: str) -> None:
    for sender in (policy.get("spec") or {}).get("from") or ():
        _place(sender, namespace, "ref")


def record_author(manifest: Json, stored: Json | None, user: str) -> None:
    """Who made the object and who last changed its spec. Neither can be claimed by writing the annotation."""
    before = stored["metadata"].get("annotations", {}) if stored else {CREATOR: user}
    edited = stored is None or stored.get("spec") != manifest.get("spec")
    annotations = _section(manifest["metadata"], "annotations")
    for name, value in ((CREATOR, before.get(CREATOR)), (LAST_MODIFIER, user if edited else before.get(LAST_MODIFIER))):
        if value:
            annotations[name] = value
        else:
            annotations.pop(name, None)


def _section(parent: Json, name: str) -> Json:
    section: Json = parent.get(name) or {}
    parent[name] = section
    return section


def _place(spec: Json, namespace: str, *path: str) -> None:
    """Gives the reference at that path, if there is one, the namespace of its holder."""
    reference = spec
    for name in path:
        reference = reference.get(name) or {}
    if reference and not reference.get("namespace"):
        reference["namespace"] = namespace
