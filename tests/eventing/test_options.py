"""Delivery options, config maps and the environment."""

import pytest

from trimtab import Election, LabelSelector, UsageError
from trimtab.eventing.admission.defaults import CREATOR, LAST_MODIFIER, default_broker, record_author
from trimtab.eventing.admission.validation import broker_faults
from trimtab.eventing.api.kinds import CLASS_ANNOTATION, Broker
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.config.maps import BrokerDefaults, ChannelTemplate, Features, Sugar, read_election, read_log_level
from trimtab.eventing.delivery.limits import Limits
from trimtab.eventing.delivery.policy import LONGEST_PAUSE, Policy
from trimtab.kube.model import convert

DEFAULTS = """
clusterDefault:
  {brokerClass: A, kind: ConfigMap, name: cluster, brokerClasses: {B: {kind: ConfigMap, name: cluster-b}}}
namespaceDefaults:
  full: {brokerClass: B, kind: ConfigMap, name: full, brokerClasses: {C: {kind: ConfigMap, name: full-c}}}
  class: {brokerClass: B}
  shut: {disallowDifferentNamespaceConfig: true}
"""


@pytest.mark.parametrize(
    ("text", "seconds"), [("PT0.2S", 0.2), ("PT1,5M", 90), ("P1DT1H", 90000), ("P0D", 0), ("P1W", 604800)]
)
def test_periods(text, seconds):
    assert period_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "P", "PT", "5s", "-PT1S", "P1S", "PT1S\n", "PT" + "9" * 400 + "S"])
def test_what_is_no_period(text):
    with pytest.raises(ValueError, match="ISO 8601"):
        period_seconds(text)


def test_pauses():
    def pauses(policy):
        return [policy.pause(retried, 500, None, 0) for retried in range(4)]

    assert pauses(Policy(retries=3, delay=2)) == [0, 2, 4, None]
    assert pauses(Policy(retries=3, delay=2, exponential=True)) == [2, 4, 8, None]
    assert Policy(retries=10**9, delay=1, exponential=True).pause(5000, None, None, 0) == LONGEST_PAUSE


@pytest.mark.parametrize(
    ("code", "header", "most", "pause"),
    [
        (429, "5", 10, 5),
        (503, "Thu, 01 Jan 1970 00:01:47 GMT", 10, 7),
        (429, "50", 10, 10),
        (429, "0", 10, 1),
        (429, "soon", 10, 1),
        (429, "5", 0, 1),
        (500, "5", 10, 1),
        (400, "5", 10, None),
    ],
)
def test_retry_after_only_lengthens_a_pause_up_to_its_limit(code, header, most, pause):
    assert Policy(retries=1, exponential=True, delay=1, retry_after_max=most).pause(0, code, header, 100) == pause


@pytest.mark.parametrize(
    ("namespace", "asked", "broker_class", "config"),
    [
        ("other", "", "A", "cluster"),
        ("other", "B", "B", "cluster-b"),
        ("full", "", "B", "full"),
        ("full", "C", "C", "full-c"),
        ("full", "A", "A", "cluster"),
        ("class", "", "B", "cluster-b"),
    ],
)
def test_defaults_go_by_namespace_and_class(namespace, asked, broker_class, config):
    broker = {"metadata": {"annotations": {CLASS_ANNOTATION: asked}}}
    default_broker(broker, namespace, BrokerDefaults.read({"default-br-config": DEFAULTS}, "system"))
    assert broker["metadata"]["annotations"][CLASS_ANNOTATION] == broker_class
    assert (broker["spec"]["config"]["name"], broker["spec"]["config"]["namespace"]) == (config, namespace)


@pytest.mark.parametrize(("namespace", "faults"), [("shut", 1), ("other", 0)])
def test_a_namespace_can_be_held_to_its_own_config(namespace, faults):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "namespace": "elsewhere"}
    metadata = {"namespace": namespace, "annotations": {CLASS_ANNOTATION: "A"}}
    broker = convert({"metadata": metadata, "spec": {"config": config}}, Broker)
    defaults = BrokerDefaults.read({"default-br-config": DEFAULTS}, "system")
    assert len(list(broker_faults(broker, None, Features.read(None), defaults))) == faults


@pytest.mark.parametrize(("spec", "modifier"), [({"a": 1}, "ann"), ({"a": 2}, "bob")])
def test_authorship_cannot_be_claimed(spec, modifier):
    stored = {"metadata": {"annotations": {CREATOR: "ann", LAST_MODIFIER: "ann"}}, "spec": {"a": 1}}
    sent = {"metadata": {"annotations": {CREATOR: "eve", LAST_MODIFIER: "eve"}}, "spec": spec}
    record_author(sent, stored, "bob")
    assert sent["metadata"]["annotations"] == {CREATOR: "ann", LAST_MODIFIER: modifier}


@pytest.mark.parametrize("value", ["true", "enabeld", "allowed", "deny_all"])
@pytest.mark.parametrize("feature", ["authentication-oidc", "transport-encryption", "default-authorization-mode"])
def test_a_protection_that_is_unclear_locks_down(feature, value):
    assert feature in Features.read({"authentication-oidc": "enabled"} | {feature: value}).lockdown


def test_features_are_read_in_any_case():
    features = Features.read({"authentication-oidc": "Enabled\r\n", "transport-encryption": "STRICT"})
    assert (features.oidc, features.encryption, features.lockdown) == (True, "strict", None)
    assert features.authorization == "allow-same-namespace"


def test_sugar_selectors():
    sugar = Sugar.read({"namespace-selector": "{}", "trigger-selector": ""})
    assert (sugar.namespaces, sugar.triggers) == (LabelSelector(), None)
    with pytest.raises(ValueError, match="no field matchLabel"):
        Sugar.read({"namespace-selector": "matchLabel: {a: b}"})


def test_a_channel_template_under_its_older_key_and_with_windows_line_ends():
    template = ChannelTemplate.read(
        {"channelTemplateSpec": "\ufeffapiVersion: a.b/v1\r\nkind: K\r\nspec: {size: 1}\r\n"}
    )
    assert (template.kind, template.spec) == ("K", {"size": 1})


def test_log_level_and_election():
    assert read_log_level({"zap-logger-config": '{"level": "debug"}'}) == "debug"
    assert (
        read_log_level({"zap-logger-config": '{"level": "debug"}', "loglevel.mt-broker-controller": "fatal"}) == "error"
    )
    election = read_election({"buckets": "3", "lease-duration": "90s"}, Election())
    assert (election.buckets, election.duration, election.renew_deadline) == (3, 90, 40)


def test_limits_are_quantities():
    assert Limits.from_environment({"TRIMTAB_EVENTING_EVENT_BYTES": "1Mi"}).event_bytes == 2**20
    with pytest.raises(UsageError, match="TRIMTAB_EVENTING_CONCURRENCY"):
        Limits.from_environment({"TRIMTAB_EVENTING_CONCURRENCY": "many"})
