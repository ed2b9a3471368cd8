"""Looking at Kafka, meddling with it and logging in to it, through another client library than the operator's."""

import time

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, admin
from kafka.net.compat import KafkaNetClient
from kafka.protocol.admin import AlterClientQuotasRequest, DescribeClientQuotasRequest

DEFAULT_USER = "<default>"
QUIET = {"log_level": 0}
SECONDS = 60

_EVERY_ACL = admin.AclBindingFilter(
    admin.ResourceType.ANY,
    None,
    admin.ResourcePatternType.ANY,
    None,
    None,
    admin.AclOperation.ANY,
    admin.AclPermissionType.ANY,
)


def _results(futures):
    return [future.result(SECONDS) for future in futures.values()]


class Broker:
    """An ACL is `(principal, permission, operation, resource type, pattern type, name, host)`."""

    def __init__(self, kafka):
        self.kafka = kafka
        self._admin = admin.AdminClient({"bootstrap.servers": kafka.address("PLAINTEXT"), **QUIET})
        # librdkafka has no quota calls.
        self._raw = KafkaNetClient(bootstrap_servers=kafka.address("PLAINTEXT"))
        self._raw.check_version()

    def close(self):
        self._raw.close()

    def acls(self):
        return {
            (
                acl.principal,
                acl.permission_type.name,
                acl.operation.name,
                acl.restype.name.replace("BROKER", "CLUSTER"),
                acl.resource_pattern_type.name,
                acl.name,
                acl.host,
            )
            for acl in self._admin.describe_acls(_EVERY_ACL).result(SECONDS)
        }

    def quotas(self):
        entries = self._send(DescribeClientQuotasRequest(components=[], strict=False)).entries
        return {
            entry.entity[0].entity_name or DEFAULT_USER: {quota.key: quota.value for quota in entry.values}
            for entry in entries
            if [part.entity_type for part in entry.entity] == ["user"]
        }

    def passwords(self, mechanism="SCRAM_SHA_512"):
        """The names that have one."""
        users = self._admin.describe_user_scram_credentials().result(SECONDS)
        return {
            name
            for name, user in users.items()
            if any(info.mechanism.name == mechanism for info in user.scram_credential_infos)
        }

    def state(self):
        return {"acls": self.acls(), "quotas": self.quotas(), "scram": self.passwords()}

    def add_acls(self, *acls):
        bindings = [
            admin.AclBinding(kind.replace("CLUSTER", "BROKER"), name, pattern, principal, host, operation, permission)
            for principal, permission, operation, kind, pattern, name, host in acls
        ]
        _results(self._admin.create_acls(bindings))
        self._await(lambda: set(map(tuple, acls)) <= self.acls())

    def remove_all_acls(self):
        _results(self._admin.delete_acls([_EVERY_ACL]))

    def set_quotas(self, name, values, client_id=None):
        """None removes a value."""
        entry = AlterClientQuotasRequest.EntryData
        entity = [entry.EntityData("user", None if name == DEFAULT_USER else name)]
        entity += [entry.EntityData("client-id", client_id)] if client_id else []
        ops = [entry.OpData(key, float(value or 0), value is None) for key, value in values.items()]
        [result] = self._send(AlterClientQuotasRequest(entries=[entry(entity, ops)], validate_only=False)).entries
        assert result.error_code == 0, result.error_message
        self._await(lambda: client_id or all(self.quotas().get(name, {}).get(k) == v for k, v in values.items()))

    def set_password(self, name, password, mechanism="SCRAM_SHA_512"):
        info = admin.ScramCredentialInfo(admin.ScramMechanism[mechanism], 4096)
        change = admin.UserScramCredentialUpsertion(name, info, password.encode())
        _results(self._admin.alter_user_scram_credentials([change]))
        self._await(lambda: name in self.passwords(mechanism))

    def remove_passwords(self, names, mechanism="SCRAM_SHA_512"):
        changes = [admin.UserScramCredentialDeletion(name, admin.ScramMechanism[mechanism]) for name in names]
        if changes:
            _results(self._admin.alter_user_scram_credentials(changes))

    def create_topics(self, *names):
        _results(self._admin.create_topics([admin.NewTopic(name, 1) for name in names]))

    def empty(self):
        """Removes every ACL, user quota and password."""
        self.remove_all_acls()
        entry = AlterClientQuotasRequest.EntryData
        entries = [
            entry(
                [entry.EntityData("user", None if name == DEFAULT_USER else name)],
                [entry.OpData(key, 0.0, True) for key in values],
            )
            for name, values in self.quotas().items()
        ]
        self._send(AlterClientQuotasRequest(entries=entries, validate_only=False))
        for mechanism in ("SCRAM_SHA_256", "SCRAM_SHA_512"):
            self.remove_passwords(self.passwords(mechanism), mechanism)
        self._await(lambda: not any(self.state().values()))

    def client_settings(self, name, secret):
        """What librdkafka needs to connect with the data of a user's Secret."""
        if "password" in secret:
            return QUIET | {
                "bootstrap.servers": self.kafka.address("SCRAM"),
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "SCRAM-SHA-512",
                "sasl.username": name,
                "sasl.password": secret["password"].decode(),
            }
        return QUIET | {
            "bootstrap.servers": self.kafka.address("MTLS"),
            "security.protocol": "SSL",
            "ssl.ca.location": str(self.kafka.cluster_ca),
            "ssl.certificate.pem": secret["user.crt"].decode(),
            "ssl.key.pem": secret["user.key"].decode(),
        }

    def logs_in(self, name, secret):
        """False only if Kafka says no. Silence is an error."""
        errors = []
        client = confluent_kafka.Producer(self.client_settings(name, secret) | {"error_cb": errors.append})
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            try:
                return bool(client.list_topics(timeout=0.25).brokers)
            except KafkaException:
                client.poll(0)
                if any(error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) for error in errors):
                    return False
        raise TimeoutError(f"Kafka neither admitted nor refused {name}: {errors}")

    def produce(self, name, secret, topic):
        """The name of Kafka's error, or None."""
        outcomes = []
        producer = confluent_kafka.Producer(self.client_settings(name, secret))
        producer.produce(topic, b"hello", on_delivery=lambda error, _: outcomes.append(error and error.name()))
        producer.flush(SECONDS)
        return outcomes[0]

    def consume(self, name, secret, topic, group):
        """The first message of a topic, or the name of Kafka's error."""
        settings = self.client_settings(name, secret) | {"group.id": group, "auto.offset.reset": "earliest"}
        consumer = confluent_kafka.Consumer(settings | {"enable.auto.commit": False})
        try:
            consumer.subscribe([topic])
            message = consumer.poll(SECONDS)
            return message.error().name() if message.error() else message.value()
        finally:
            consumer.close()

    def _send(self, request):
        return self._raw.send_and_receive(1, request)

    def _await(self, condition):
        """A broker shows a write a moment after it has confirmed it."""
        deadline = time.monotonic() + SECONDS
        while not condition():
            assert time.monotonic() < deadline, "Kafka does not show what it has accepted"
            time.sleep(0.01)
