from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

from tests.kafka_users.samples import settings
from trimtab import Key, UsageError
from trimtab.kafka.java import read_jaas_options, read_properties, scram_jaas_line
from trimtab.kafka_users.windows import Window

SASL = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n"


def test_the_environment_that_the_cluster_operator_gives():
    read = settings(
        SECRET_PREFIX="",
        HOME="/opt/strimzi",
        GC_LOG_ENABLED="false",
        ACLS_ADMIN_API_SUPPORTED="TRUE",
        KAFKA_BOOTSTRAP_SERVERS="bus-bootstrap:9091, SSL://[::1]:9093",
        CA_NAMESPACE="bus",
        EO_KEY_SECRET_NAME="bus-certs",
    )
    assert read.endpoint.addresses == (("bus-bootstrap", 9091), ("::1", 9093))
    assert (read.endpoint.protocol, read.endpoint.secrets) == ("SSL", [Key("bus", "bus-certs")])
    assert (read.pass_interval, read.validity_days, read.renewal_days, read.password_length) == (120, 365, 30, 32)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NAMESPACE", ""),
        ("CA_KEY_NAME", ""),
        ("LABELS", "a=b=c"),
        ("CA_VALIDITY", "0"),
        ("CA_RENEWAL", "soon"),
        ("SCRAM_SHA_PASSWORD_LENGTH", "1000000000"),
        ("SECRET_PREFIX", "Upper_"),
        ("ACLS_ADMIN_API_SUPPORTED", "yes"),
        ("IGNORED_USERS_PATTERN", "("),
        ("KAFKA_BOOTSTRAP_SERVERS", "kafka"),
        ("MAINTENANCE_TIME_WINDOWS", "* * 0-1 ? * SUN;0 2 * * *"),
        ("GATEKEEPER_CUSTOM_PLUGINS", "org.example.Gate"),
        ("LOG_LEVEL", "loud"),
    ],
)
def test_a_bad_variable_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=f"STRIMZI_{name} "):
        settings(**{name: value})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM", "sasl.mechanism must be PLAIN or"),
        (SASL + 'sasl.jaas.config=M required username="u" password="hunter2"', "must have the form"),
        (SASL + 'sasl.jaas.config=M required username="u" password="hunter2" tokenauth=true;', "nothing else"),
        ("ssl.keystore.password=hunter2", "ssl.keystore.password is not supported"),
        ("hunter2", "an unknown key"),
        ("ssl.truststore.type=JKS", "must be PEM"),
        ("ssl.truststore.location=/no/such/file", "cannot be read"),
    ],
)
def test_a_client_property_that_we_lack_is_refused_without_its_value(text, complaint):
    with pytest.raises(UsageError, match=complaint) as raised:
        settings(KAFKA_ADMIN_CLIENT_CONFIGURATION=text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_sasl_as_people_write_it(line_end):
    text = (
        SASL
        + '# the login \\\nretries : 5\nsasl.jaas.config=a.B required \\\n  username=ops \\\n  password="p\\\\"w";\n'
    )
    read = settings(KAFKA_ADMIN_CLIENT_CONFIGURATION="\ufeff" + text.replace("\n", line_end))
    assert (read.endpoint.mechanism, read.endpoint.username, read.endpoint.password) == ("SCRAM-SHA-512", "ops", 'p"w')
    assert 'p"w' not in repr(read)


def test_properties_follow_javas_rules():
    text = "a b\n  ! note\nc\\:d = \\u00e9\\uD83D\\uDE00\\t \ne\nf==g\\\\\nh=i\\"
    assert read_properties(text) == {"a": "b", "c:d": "é😀\t ", "e": "", "f": "=g\\", "h": "i"}


@given(st.text())
def test_any_password_survives_the_jaas_line(password):
    assert read_jaas_options(scram_jaas_line("app", password)) == {"username": "app", "password": password}


@pytest.mark.parametrize(
    ("expression", "inside", "outside"),
    [
        ("* * 0-1 ? * SUN,MON", "2027-01-03T01:59:59", "2027-01-02T01:00:00"),
        ("* * * ? * 1", "2027-01-03", "2027-01-04"),
        ("* * 22-2 * * ?", "2027-01-03T00:30", "2027-01-03T03:00"),
        ("* * * ? * FRI-MON", "2027-01-03", "2027-01-05"),
        ("0/15 5/20 * * * ?", "2027-01-03T07:45:30", "2027-01-03T07:40:30"),
        ("* * * L * ?", "2028-02-29", "2028-02-28"),
        ("* * * L-3 feb ?", "2027-02-25", "2027-01-28"),
        ("* * * LW * ?", "2027-01-29", "2027-01-31"),
        ("* * * 1W * ?", "2027-05-03", "2027-04-30"),
        ("* * * 15W * ?", "2027-05-14", "2027-05-17"),
        ("* * * ? * 6L", "2027-01-29", "2027-01-22"),
        ("* * * ? * TUE#2", "2027-01-12", "2027-01-05"),
        ("* * * * * ? 2027-2028", "2028-12-31", "2029-01-01"),
    ],
)
def test_windows(expression, inside, outside):
    window = Window(expression)
    assert datetime.fromisoformat(inside if "T" in inside else f"{inside}T12:00").replace(tzinfo=UTC) in window
    assert datetime.fromisoformat(outside if "T" in outside else f"{outside}T12:00").replace(tzinfo=UTC) not in window


@pytest.mark.parametrize(
    "expression",
    ["* * * * * *", "* * * ? * ?", "60 * * * * ?", "* * * ? * 0", "* * * ? * 2#6", "*/0 * * * * ?", "1,,2 * * * * ?"],
)
def test_invalid_windows(expression):
    with pytest.raises(ValueError, match=r"is not|needs a \?"):
        Window(expression)
