import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.queue.jobs.site import install_frameworks
from tests.queue.multikueue.fleet import CONFIGURATION, WORKERS, Member, Tenant, condition, flattened, open_crd
from trimtab.local.plane import ControlPlane
from trimtab.testing.proxy import FaultProxy

_numbers = itertools.count()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The workers run Kubernetes' own Job controller. The manager reaches each through a proxy."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("manager", *WORKERS)}
    with ExitStack() as stack:

        def start(name):
            controllers = ["job", "garbagecollector"] if name in WORKERS else ["deployment", "replicaset"]
            plane = stack.enter_context(ControlPlane(folders[name] / "plane", controllers=controllers))
            install_frameworks(plane)
            plane.apply(open_crd("studio.example/v1", "Render"))
            member = Member(plane, folders[name], CONFIGURATION)
            member.start()
            stack.callback(member.operator.stop)
            member.wait_for_webhooks()
            member.create("ResourceFlavor", "plain", spec={"nodeLabels": {"site": name}})
            return member

        with ThreadPoolExecutor() as pool:
            members = dict(zip(folders, pool.map(start, folders), strict=True))
        manager = members["manager"]
        proxies = {name: stack.enter_context(FaultProxy(members[name].plane, folders[name])) for name in WORKERS}
        manager.plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueue-system"}})
        for name, proxy in proxies.items():
            manager.add_worker(name, flattened(manager.plane, proxy.kubeconfig))
        manager.add_check("fleet", WORKERS)
        yield SimpleNamespace(**members, proxies=proxies)


@pytest.fixture
def tenants(fleet):
    """Makes a tenant on the manager and on each worker, with that many CPUs on the workers."""

    def make(east, west):
        name = f"team-{next(_numbers)}"
        made = (
            Tenant(fleet.manager, name, 100, ["fleet"]),
            Tenant(fleet.east, name, east),
            Tenant(fleet.west, name, west),
        )
        fleet.manager.operator.wait_until(
            lambda: (
                condition(fleet.manager.call("GET", "admissionchecks", "fleet"), "Active") == ("True", "Active")
                and condition(made[0].get("localqueues", "main"), "Active") == ("True", "Ready")
            )
        )
        return made

    return make
