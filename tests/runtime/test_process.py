"""`trimtab run` as a process: its logs, its metrics, its end, and its replicas."""

import asyncio
import gc
import json
import weakref
from datetime import datetime

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.runtime.widgets import writes
from trimtab.kube.builtin.cluster import Lease
from trimtab.runtime.process import collect_old_garbage
from trimtab.testing import eventually


@pytest.fixture
def launch(trimtab_run, widgets, pytestconfig):
    def launch(signature, *arguments, **options):
        env = {"NAMESPACE": widgets.namespace, "SIGNATURE": signature, "PYTHONPATH": str(pytestconfig.rootpath)}
        return trimtab_run("tests.runtime.signing_operator", *arguments, env=env, **options)

    return launch


def logged(process, message):
    lines = map(json.loads, process.output().split("\n")[:-1])
    return [line for line in lines if line["msg"].startswith(message)]


async def scrape(process):
    async with aiohttp.request("GET", logged(process, "serving probes")[0]["url"] + "/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}


async def test_logs_and_metrics_have_controller_runtimes_names_and_a_signal_stops_cleanly(launch, client, widgets):
    process = launch("one")
    await widgets.create("good", spec={"size": 1})
    await eventually(lambda: widgets.note("good"), equals="one")
    await widgets.create("bad", spec={"size": -1})
    await eventually(lambda: len(logged(process, "the pass failed")) >= 2)

    line = logged(process, "signing")[0]
    assert datetime.fromisoformat(line.pop("ts")).tzinfo
    assert line.pop("reconcileID")
    names = {"controller": "widget", "namespace": widgets.namespace, "name": "good"}
    assert line == {"level": "info", "logger": "controller", "msg": "signing", "size": 1, **names}
    first, second, *_ = logged(process, "the pass failed")
    assert (first["level"], first["name"], "in sign" in first["stacktrace"]) == ("error", "bad", True)
    assert first["reconcileID"] != second["reconcileID"]
    assert first["reconcileID"] in [line["reconcileID"] for line in logged(process, "signing")]

    metrics = await scrape(process)
    assert metrics["controller_runtime_reconcile_total", "success", "widget"] >= 1
    assert metrics["controller_runtime_reconcile_errors_total", "widget"] >= 2
    assert metrics["controller_runtime_reconcile_time_seconds_count", "widget"] >= 3
    assert metrics["workqueue_retries_total", "widget", "widget"] >= 2
    assert any(name == "rest_client_requests_total" and "PATCH" in labels for name, *labels in metrics)
    await eventually(lambda: leads(process))

    process.stop()
    assert (process.exit_code, len(logged(process, "stopped"))) == (0, 1)
    assert not (await client.get(Lease, "a", widgets.namespace)).spec.holder_identity


async def leads(process):
    return (await scrape(process))["leader_election_master_status", "a"] == 1


async def test_readable_logs_do_not_let_text_drive_the_terminal(launch, widgets):
    await widgets.create(spec={"size": -1})
    process = launch("one", "--log-format=text")
    await eventually(lambda: "negative" in process.output())
    assert "\x1b[2J" not in process.output()


async def test_a_frozen_or_killed_leader_is_replaced_and_writes_nothing_late(launch, proxy, widgets):
    first = launch("first", kubeconfig=proxy.kubeconfig)
    await widgets.create(spec={"size": 1})
    await eventually(widgets.note, equals="first")
    second = launch("second")
    await eventually(lambda: logged(second, "standing by"))
    first.freeze()
    await widgets.edit(spec={"size": 2})
    await eventually(widgets.note, equals="second")
    before = len(writes(proxy, "widgets"))
    first.thaw()
    await eventually(lambda: logged(first, "standing by"))
    assert len(writes(proxy, "widgets")) == before
    second.kill()
    await eventually(widgets.note, equals="first")


async def test_a_cycle_that_dies_old_is_freed_in_a_process_that_allocates_little():
    class Connection:
        pass

    connection = Connection()
    connection.itself, alive = connection, weakref.ref(connection)
    gc.collect()
    gc.disable()
    del connection
    collecting = asyncio.create_task(collect_old_garbage(0.01))
    try:
        assert alive()
        await eventually(lambda: alive() is None)
    finally:
        collecting.cancel()
        gc.enable()
