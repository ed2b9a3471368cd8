import pytest
from hypothesis import given, strategies as st

from tests.kafka_users.samples import rule, settings, user
from trimtab.kafka_users.errors import InvalidUser
from trimtab.kafka_users.plan import (
    KAFKA_SPELLING,
    NO_ACCESS,
    QUOTA_KEYS,
    SHA_256,
    SHA_512,
    Access,
    Acl,
    changes,
    declared_access,
    removal,
)
from trimtab.kafka_users.strangers import as_kafka_user, find_strangers

acls = st.builds(
    Acl,
    st.sampled_from(["ALLOW", "DENY"]),
    st.sampled_from(["READ", "ALL", "IDEMPOTENT_WRITE", "DESCRIBE_CONFIGS"]),
    st.sampled_from(["TOPIC", "GROUP", "TRANSACTIONAL_ID"]),
    st.sampled_from(["LITERAL", "PREFIXED"]),
    st.sampled_from(["*", "orders", 'no: "yes"']),
    st.sampled_from(["*", "192.0.2.1", ""]),
) | st.just(Acl("ALLOW", "ALTER", "CLUSTER", "LITERAL", "kafka-cluster", "*"))


def accesses(*mechanisms):
    quotas = st.dictionaries(st.sampled_from(QUOTA_KEYS), st.sampled_from([1.0, 1024.0]))
    return st.builds(Access, st.frozensets(acls, max_size=6), quotas, st.frozensets(st.sampled_from(mechanisms)))


held, declared = accesses(SHA_256, SHA_512), accesses(SHA_512)


@given(held, declared, st.booleans(), st.randoms())
def test_the_parts_of_the_changes_reach_the_goal_in_any_order(actual, wanted, in_force, random):
    parts, result = list(changes(actual, wanted, password_in_force=in_force).parts()), actual
    random.shuffle(parts)
    for part in parts:
        result = part.applied_to(result)
    assert result == Access(wanted.acls, wanted.quotas, wanted.mechanisms | (actual.mechanisms & {SHA_256}))
    assert not changes(result, wanted, password_in_force=True)


@given(held, declared)
def test_what_is_right_already_is_not_written(actual, wanted):
    needed = changes(actual, wanted, password_in_force=True)
    assert not needed.add_acls & actual.acls
    assert not needed.remove_acls & wanted.acls
    assert all(actual.quotas.get(key) != value for key, value in needed.quotas.items())
    assert not (needed.set_password and SHA_512 in actual.mechanisms)


@given(held, declared)
def test_a_password_that_may_not_be_in_force_is_written(actual, wanted):
    assert changes(actual, wanted, password_in_force=False).set_password == (SHA_512 in wanted.mechanisms)


@given(held)
def test_a_removal_leaves_nothing(actual):
    assert removal(actual).applied_to(actual) == NO_ACCESS


def test_words_are_spelt_as_kafka_does():
    assert [KAFKA_SPELLING[word] for word in ("All", "ClusterAction", "transactionalId")] == [
        "ALL",
        "CLUSTER_ACTION",
        "TRANSACTIONAL_ID",
    ]


@pytest.mark.parametrize(
    ("acl", "complaint"),
    [
        (rule(None, "Read"), r"acls\[1\] needs the name of the topic"),
        (rule("", "Read", kind="group"), "needs the name of the group"),
        (rule("t", "Read", operation="Write"), "not both"),
        ({"resource": {"type": "cluster"}}, "either operations or operation"),
        (rule("é" * 16384, "Read"), "more than 32767 bytes"),
        (rule("t", "Read", host="h" * 32768), "more than 32767 bytes"),
    ],
)
def test_a_bad_rule_is_named(acl, complaint):
    with pytest.raises(InvalidUser, match=complaint):
        declared_access(user(acls=[rule("fine", "Read"), acl]))


def test_authorization_is_refused_where_acls_are_not_managed():
    assert declared_access(user(), acls_supported=False)["app"].mechanisms == {SHA_512}
    with pytest.raises(InvalidUser, match="STRIMZI_ACLS_ADMIN_API_SUPPORTED"):
        declared_access(user(acls=[]), acls_supported=False)


def test_only_a_certificate_of_ours_limits_the_name():
    assert f"CN={'n' * 64}" in declared_access(user("n" * 64, "tls"))
    assert f"CN={'n' * 65}" in declared_access(user("n" * 65, "tls-external"))


@given(declared, st.booleans())
def test_an_imported_user_declares_what_kafka_holds(access, by_certificate):
    name = "CN=app" if by_certificate and not access.mechanisms else "app"
    imported = as_kafka_user(name, {name: access}, settings(), new_password=False)
    assert declared_access(imported)[name] == access
    assert bool(imported.password_reference) == bool(access.mechanisms)
    assert settings().selector.matches(imported.metadata.labels)


READER = Access(frozenset([Acl("ALLOW", "READ", "TOPIC", "LITERAL", "t", "*")]))


@pytest.mark.parametrize(
    ("kafka", "complaint"),
    [
        ({"Admin": READER}, "lower-case"),
        ({"CN=db,O=x": READER}, "lower-case"),
        ({"db": READER, "CN=db": READER}, "would own CN=db"),
        ({"CN=db": Access(mechanisms=frozenset([SHA_512]))}, "would own CN=db"),
        ({"db": Access(frozenset([Acl("ALLOW", "15", "TRANSACTIONAL_ID", "LITERAL", "t", "*")]))}, "cannot express"),
        ({"db": Access(quotas={"request_percentage": 0.5})}, "cannot express"),
    ],
)
def test_a_user_that_would_lose_something_is_not_imported(kafka, complaint):
    with pytest.raises(InvalidUser, match=complaint):
        as_kafka_user(next(iter(kafka)), kafka, settings(), new_password=False)


def test_who_is_a_stranger():
    names = ["app", "CN=app", "CN=app,O=x", "*", "ANONYMOUS", "me", "ops-1", "CN=ops-1", "other"]
    found = find_strangers(dict.fromkeys(names, READER), {"app"}, "me", settings(IGNORED_USERS_PATTERN="ops-.*"))
    assert list(found) == ["CN=app,O=x", "CN=ops-1", "other"]
