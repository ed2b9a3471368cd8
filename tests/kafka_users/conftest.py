from contextlib import closing

import pytest

from tests.kafka_users.broker import Broker
from tests.kafka_users.installing import VERSIONS, serve_kafka_users, stock_kubeconfig
from tests.kafka_users.tap import Tap
from tests.kafka_users.user_site import Site


@pytest.fixture(scope="module")
def broker_view(kafka):
    with closing(Broker(kafka)) as view:
        yield view


@pytest.fixture
def broker(broker_view):
    """Kafka with no users."""
    broker_view.empty()
    return broker_view


@pytest.fixture
async def tap(kafka):
    with closing(Tap(kafka.address("PLAINTEXT"))) as proxy:
        await proxy.open()
        yield proxy


@pytest.fixture
async def site(plane, namespace, broker, tap, run_operator, tmp_path):
    await serve_kafka_users(plane, *VERSIONS)
    kubeconfig = await stock_kubeconfig(plane, tmp_path / "stock.kubeconfig", namespace)
    site = Site(plane, namespace, broker, kubeconfig, run_operator)
    for secret in broker.kafka.secrets(namespace):
        plane.request("POST", site.secrets, secret.manifest())
    return site
