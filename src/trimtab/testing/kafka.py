"""A real Kafka for tests."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from trimtab.local.kafka import Kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    """A broker that all tests share, with an anonymous listener for them to look and meddle through.

    Where Kafka cannot be downloaded the test is skipped, or fails if `CI` is set.
    """
    from trimtab.kube.errors import UsageError
    from trimtab.local.kafka import Kafka
    from trimtab.local.kafka_jars import class_path, java

    try:
        java()
        class_path()
    except UsageError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    with Kafka(tmp_path_factory.mktemp("kafka"), anonymous=True) as broker:
        yield broker
