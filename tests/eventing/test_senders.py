"""Who may send, and the names that Knative derives."""

import pytest
from hypothesis import given, strategies as st

from trimtab.eventing.api.kinds import Broker
from trimtab.eventing.api.names import channel_policy, trigger_account
from trimtab.eventing.api.policies import PARTLY_RESOLVED, EventPolicy
from trimtab.eventing.delivery.refusals import Refused
from trimtab.eventing.delivery.routes import redacted
from trimtab.eventing.security.senders import Grant, Senders
from trimtab.kube.model import convert

SOURCE = {"ref": {"apiVersion": "sources.example/v1", "kind": "Source", "name": "s"}}
BROKERS = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker"}


def policy(*senders, resolved=None, at=2, failure=None, **spec):
    conditions = [{"type": "AuthenticationEnabled", "status": "True"}]
    conditions += [{"type": "SubjectsResolved", "status": str(failure is None), "message": failure or ""}]
    status = None if resolved is None else {"from": resolved, "observedGeneration": at, "conditions": conditions}
    return convert({"metadata": {"generation": 2}, "spec": {"from": senders, **spec}, "status": status}, EventPolicy)


def answer(subject, *policies, mode="allow-all", type="t"):
    try:
        Senders.of([Grant.of(each) for each in policies], mode, "shop").require(subject, {"type": type})
    except Refused as refusal:
        return refusal.code
    return 202


@pytest.mark.parametrize(
    ("mode", "answers"),
    [("allow-all", [202] * 3), ("allow-same-namespace", [202, 403, 403]), ("deny-all", [403] * 3)],
)
def test_the_default_modes(mode, answers):
    subjects = ("system:serviceaccount:shop:a", "system:serviceaccount:shop2:a", "ann")
    assert [answer(subject, mode=mode) for subject in subjects] == answers
    assert answer(None, mode=mode) == 401


def test_a_policy_counts_before_it_has_a_status_and_displaces_the_default():
    assert [answer(subject, policy({"sub": "ann"})) for subject in ("ann", "anna")] == [202, 403]
    assert answer("ann", policy()) == 403


def test_a_status_that_is_behind_allows_nobody_whom_the_spec_has_dropped():
    assert answer("ann", policy({"sub": "bob"}, resolved=["ann"], at=1)) == 403
    assert answer("ann", policy(SOURCE, resolved=["ann"], at=1)) == 503
    assert [answer(subject, policy(SOURCE, resolved=["ann"])) for subject in ("ann", "bob")] == [202, 403]


def test_the_subjects_of_a_failed_policy_count_only_if_its_controller_stands_by_them():
    assert answer("ann", policy(SOURCE, resolved=["ann"], failure="not found")) == 403
    assert answer("ann", policy(SOURCE, resolved=["ann"], failure=f"not found, so {PARTLY_RESOLVED}")) == 202


def test_a_policy_with_a_fault_allows_nobody():
    assert answer("ann", policy({"sub": "ann"}, filters=[{"cesql": "type ="}])) == 403


@given(st.lists(st.tuples(st.sampled_from(["a", "ab", "a*", "b*", "*"]), st.sampled_from("xy")), min_size=1))
def test_one_policy_must_allow_both_the_sender_and_the_event(pairs):
    policies = [policy({"sub": sub}, filters=[{"exact": {"type": type}}]) for sub, type in pairs]
    allowed = any(sub in ("ab", "a*", "*") and type == "x" for sub, type in pairs)
    assert answer("ab", *policies, type="x") == (202 if allowed else 403)


@pytest.mark.parametrize(
    ("target", "covered"),
    [
        ({"ref": BROKERS | {"name": "default"}}, True),
        ({"ref": BROKERS | {"name": "other"}}, False),
        ({"ref": {"apiVersion": "messaging.knative.dev/v1", "kind": "Channel", "name": "default"}}, False),
        ({"selector": BROKERS}, True),
        ({"selector": BROKERS | {"matchLabels": {"a": "c"}}}, False),
        ({"selector": BROKERS | {"matchExpressions": [{"key": "a", "operator": "Is"}]}}, True),
    ],
)
def test_targets(target, covered):
    broker = convert({"metadata": {"name": "default", "labels": {"a": "b"}}}, Broker)
    assert policy(to=[target]).covers(broker) == covered


def test_names_too_long_for_their_suffix_are_knatives():
    assert trigger_account("t" * 29) == "t" * 29 + "-oidc-eventing.knative.dev-trigger"
    assert trigger_account("t" * 30) == "tttttttttttttttttttttttttttttt40827a6f193e528bd766f76d304ea002"
    assert trigger_account("t" * 40) == "tttttttttttttttttttttttttttttttbd99d9dda4b46c091c294d64e0f2e5f6"
    assert channel_policy("b" * 40, "c") == "b" * 40 + "-ep-c"
    assert channel_policy("b" * 60, "c") == "bbbbbbbbbbbbbbbbbbbbbbbbbb3cb5465a7e33b90e250e8e24a764e65a-ep-c"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:secret@host:8/in?key=secret#secret", "https://host:8/in"),
        ("http://host?to=secret@example", "http://host"),
        ("http://ann:se@cret@[::1]/", "http://[::1]/"),
        ("http://ann:secret/x@host", "an address that is not a URL"),
        ("ann:secret@host", "an address that is not a URL"),
    ],
)
def test_an_address_is_shown_without_its_secrets(url, shown):
    assert redacted(url) == shown
