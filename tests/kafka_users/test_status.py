import pytest

from tests.kafka_users.samples import rule, user
from trimtab import now
from trimtab.kafka_users import status

PASSWORD = {"valueFrom": {"secretKeyRef": {"name": "vault", "key": "password"}}}
DEPRECATED = {"resource": {"type": "cluster"}, "operation": "Alter"}


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (user(password_from="vault", acls=[rule("t", "Read"), rule(None, "Alter", kind="cluster")]), []),
        (user(authentication={"type": "tls", "password": PASSWORD}), [("UnknownFields", "password")]),
        (user(acls=[DEPRECATED, DEPRECATED]), [("DeprecatedFields", "operation")]),
    ],
)
def test_an_ignored_password_or_a_deprecated_field_gets_one_warning(subject, expected):
    ready, *warnings = status.ready(subject, None, now()).conditions
    assert ready.type == "Ready"
    for warning, (reason, field) in zip(warnings, expected, strict=True):
        assert (warning.type, warning.status, warning.reason) == ("Warning", "True", reason)
        assert field in warning.message
