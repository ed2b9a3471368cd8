"""Why a KafkaUser is not ready. No message holds a password or a key."""

from trimtab import UsageError


class InvalidUser(UsageError):
    """The user, or a Secret that it needs, must change first. Trying again would not help."""


class KafkaRefused(UsageError):
    """Kafka answered with an error."""


class KafkaUnavailable(UsageError):
    """Kafka did not answer. A write may have happened all the same."""
