"""Which Kafka holds the log."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from trimtab import UsageError

if TYPE_CHECKING:
    from trimtab.kafka.endpoint import Endpoint

T = TypeVar("T")

PREFIX = "TRIMTAB_EVENTING_KAFKA_"
CLIENT_CONFIGURATION = f"{PREFIX}CLIENT_CONFIGURATION"


@dataclass(frozen=True)
class KafkaSettings:
    endpoint: Endpoint
    topic_prefix: str = "trimtab"
    partitions: int = 6
    """Of a topic that has yet to be made."""

    @classmethod
    def read(cls, variables: Mapping[str, str]) -> KafkaSettings | None:
        """None if no variable speaks of Kafka. Raises UsageError, which names the variable."""

        def read(name: str, parse: Callable[[str], T], default: object = "") -> T:
            try:
                return parse(variables.get(PREFIX + name) or str(default))
            except ValueError as error:
                raise UsageError(f"{PREFIX}{name} is not valid: {error}") from None

        if not (given := [name for name, value in variables.items() if name.startswith(PREFIX) and value]):
            return None
        if f"{PREFIX}BOOTSTRAP_SERVERS" not in given:
            raise UsageError(f"{given[0]} is set, so {PREFIX}BOOTSTRAP_SERVERS must be too")
        # Imported here, so that the log on SQLite does not load what TLS takes.
        from trimtab.kafka.endpoint import Endpoint, read_addresses

        plain = Endpoint(addresses=read("BOOTSTRAP_SERVERS", read_addresses), client_id="trimtab-eventing")
        return cls(
            endpoint=read("CLIENT_CONFIGURATION", plain.configured),
            topic_prefix=read("TOPIC_PREFIX", _topic_prefix, cls.topic_prefix),
            partitions=read("PARTITIONS", _partitions, cls.partitions),
        )


def _topic_prefix(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", text, re.ASCII):
        raise ValueError("it has up to 200 letters, digits, dots, hyphens and underscores")
    return text


def _partitions(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 256):
        raise ValueError(f"{text!r} is not a whole number from 1 to 256")
    return int(text)
