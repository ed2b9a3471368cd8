"""The log's topics. Their names hold the cluster's UID, so they are ours, and no other topic is touched."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from trimtab import UsageError

_COPIES = 3
_NEVER_EXPIRES = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}


@dataclass(frozen=True)
class Topics:
    """Retries and parked events stay for long, and would keep all that came after them from being trimmed."""

    name: str
    """What theirs begin with, and that of the consumer group."""
    record_bytes: int

    @property
    def events(self) -> str:
        return f"{self.name}.events"

    @property
    def retries(self) -> str:
        return f"{self.name}.retries"

    @property
    def parked(self) -> str:
        return f"{self.name}.parked"

    @property
    def state(self) -> str:
        return f"{self.name}.state"

    @property
    def tail(self) -> str:
        return f"{self.name}.tail"

    async def provide(self, admin: AIOKafkaAdminClient, partitions: int) -> None:
        """Makes those that are missing. Raises UsageError if one is set up in a way that could lose events."""
        found = await self._settings(admin)
        copies = min(_COPIES, len((await admin.describe_cluster())["brokers"]))
        if missing := [topic for topic in self._designs(partitions, copies) if topic.name not in found]:
            for name, code, message in (await admin.create_topics(missing)).topic_errors:
                if code != errors.TopicAlreadyExistsError.errno:
                    _check(code, f"Kafka does not make the topic {name}: {message}")
        for name, settings in found.items():
            for key, value in self._required(name).items():
                if settings[key] != value:
                    raise UsageError(
                        f"the topic {name} has {key}={settings[key]}, and loses events unless it is {value}"
                    )
            if int(settings["max.message.bytes"]) < self.record_bytes:
                raise UsageError(f"the topic {name} needs max.message.bytes={self.record_bytes} for the largest event")

    @property
    def _names(self) -> tuple[str, ...]:
        return self.events, self.retries, self.parked, self.state, self.tail

    def _required(self, name: str) -> dict[str, str]:
        return {self.state: _COMPACTED, self.tail: {}}.get(name, _NEVER_EXPIRES)

    def _designs(self, partitions: int, copies: int) -> Iterator[NewTopic]:
        for name in self._names:
            settings = {
                "max.message.bytes": str(self.record_bytes),
                "min.insync.replicas": str(max(1, copies - 1)),
                "unclean.leader.election.enable": "false",
                # Kafka frees and compacts only segments that it has closed.
                "segment.bytes": str(max(64 * 2**20, 2 * self.record_bytes)),
                "segment.ms": "60000" if name in (self.state, self.tail) else "600000",
                **({"retention.ms": "60000"} if name == self.tail else {}),
            }
            count = partitions if name in (self.events, self.retries) else 1
            yield NewTopic(name, count, copies, topic_configs=settings | self._required(name))

    async def _settings(self, admin: AIOKafkaAdminClient) -> dict[str, dict[str, str]]:
        """Of those that exist."""
        wanted, found = [ConfigResource(ConfigResourceType.TOPIC, name) for name in self._names], {}
        for answer in await admin.describe_configs(wanted):
            for code, message, _, name, entries in answer.resources:
                if code != errors.UnknownTopicOrPartitionError.errno:
                    _check(code, f"Kafka does not show the settings of the topic {name}: {message}")
                    found[name] = {key: value for key, value, *_ in entries}
        return found


def _check(code: int, message: str) -> None:
    if code:
        error = errors.for_code(code)
        raise error(message) if error.retriable else UsageError(message)
