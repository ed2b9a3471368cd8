import logging

import pytest

from tests.runtime.widgets import Objects, Widget
from trimtab import Operator, Resource, Scope, Settings
from trimtab.kube.builtin.core import ConfigMap, Event
from trimtab.runtime.crd import crd_for
from trimtab.runtime.logs import line_of


@pytest.fixture(scope="session")
def widget_crd(plane):
    plane.apply(crd_for(Widget))
    # The server fills its watch cache on first use, and answers 429 meanwhile. kubectl waits that out.
    plane.kubectl("get", "--raw", f"/apis/{Widget.api.api_version}/widgets?resourceVersion=0")


@pytest.fixture
def widgets(widget_crd, client, namespace):
    return Objects(client, Widget, namespace)


@pytest.fixture
def unchecked_widgets(widget_crd, client, namespace):
    """For storing what does not fit the type."""
    return Objects(client, Resource.served_as(Widget.api), namespace)


@pytest.fixture
def config_maps(client, namespace):
    return Objects(client, ConfigMap, namespace)


@pytest.fixture
def events(client, namespace):
    async def events():
        found = await client.list(Event, Scope(namespace))
        return sorted((event.involved_object.name, event.type, event.reason, event.count) for event in found)

    return events


@pytest.fixture
def logs():
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(line_of(record))
    logging.getLogger("trimtab").addHandler(handler)
    yield lines
    logging.getLogger("trimtab").removeHandler(handler)


@pytest.fixture
def start(widget_crd, proxy, run_operator, namespace):
    """Runs parts behind the proxy, on this test's namespace alone. Other keywords are settings."""

    async def start(*parts, wait=True, labels="", crds=(), provide=(), kubeconfig=None, **settings):
        settings = Settings(**{"election": None} | settings)
        operator = Operator(*parts, name="widgets", crds=crds, provide=provide, settings=settings)
        operator.scopes = dict.fromkeys(operator.kinds, Scope(namespace, labels=labels))
        return await run_operator(operator, kubeconfig=kubeconfig or proxy.kubeconfig, wait=wait)

    return start
