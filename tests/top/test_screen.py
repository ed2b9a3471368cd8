from functools import partial

import pytest

from tests.queue.simulation.world import queue
from trimtab import Unreachable
from trimtab.cli.top.panels import Panel, Reading, panels
from trimtab.cli.top.rows import Row, bar, quota_rows, text
from trimtab.cli.top.screen import Table, Top
from trimtab.eventing.api.kinds import Broker, Trigger
from trimtab.kafka_users.api import KafkaUser
from trimtab.kube.explanation import Explanation
from trimtab.kube.model import convert
from trimtab.queue import api
from trimtab.runtime.crd import crd_for
from trimtab.testing import eventually

HOSTILE = "[bold red]x[/] [@click=app.quit]y \x1b[2J\x1b]0;title\x07"
SPELT_OUT = r"[bold red]x[/] [@click=app.quit]y \x1b[2J\x1b]0;title\x07"


def shown(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def shows(app, words):
    assert words in shown(app), f"{words!r} is not in\n{shown(app)}"
    return True


def cohort(name, parent=""):
    return convert({"metadata": {"name": name}, "spec": {"parentName": parent}}, api.Cohort)


def test_cohorts_add_up_what_is_below_them_and_a_cycle_is_named():
    queues = [queue("a", 4, cohortName="team"), queue("b", 2, cohortName="all"), queue("c", 1, cohortName="loop")]
    rows = quota_rows(queues, [cohort("team", "all"), cohort("loop", "loop")])
    assert [(row.cells[0].plain, row.cells[5].plain) for row in rows] == [
        ("all", "0/6"),
        ("├ team", "0/4"),
        ("│ └ a", "0/4"),
        ("└ b", "0/2"),
        ("loop", "0/1"),
        ("└ c", "0/1"),
    ]
    assert rows[4].cells[-1].plain == "CohortCycle"


@pytest.mark.parametrize(
    ("used", "quota", "own", "borrowed"), [(0, 0, 0, 0), (1, 4, 5, 0), (1, 999, 1, 0), (8, 4, 10, 10), (3, 0, 0, 20)]
)
def test_a_bar_tells_own_quota_from_borrowed(used, quota, own, borrowed):
    lengths = {span.style: span.end - span.start for span in bar(used, quota).spans}
    assert (lengths.get("green", 0), lengths.get("yellow", 0)) == (own, borrowed)


async def test_names_stay_text_and_the_cursor_stays_on_its_object():
    async def why():
        return Explanation(subject="Job chosen", state="Pending", summary=HOSTILE)

    state = {"rows": [Row("first", (text("first"),)), Row("chosen", (text(HOSTILE),), why)], "error": None}

    async def read():
        if state["error"]:
            raise state["error"]
        return Reading(state["rows"])

    app = Top([Panel("Waiting", ("JOB",), read)], "server", 0.05)
    async with app.run_test(size=(120, 20)) as pilot:
        await eventually(lambda: SPELT_OUT in shown(app))
        await pilot.press("down")
        state["rows"] = [Row("newcomer", (text("newcomer"),)), *state["rows"]]
        await eventually(lambda: "newcomer" in shown(app))
        state["error"] = Unreachable(HOSTILE)
        await eventually(lambda: f"not current: {SPELT_OUT}" in shown(app))
        await pilot.press("enter")
        await eventually(lambda: "Job chosen: Pending" in shown(app))
        assert "\x1b" not in shown(app)
        assert app.screen.query_one("#answer").content.plain.endswith(SPELT_OUT)


@pytest.fixture
def plane(start_plane):
    """Other tests count on these kinds being absent from the shared one."""
    return start_plane()


async def test_every_panel_reads_a_real_cluster_and_enter_says_why(plane, client, namespace):
    plane.apply(*map(crd_for, (*api.KINDS, Broker, Trigger, KafkaUser)))
    template = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}}
    await client.create(queue(namespace, 2, flavor=namespace))
    for kind, name, spec in (
        (api.ResourceFlavor, namespace, {}),
        (api.LocalQueue, "main", {"clusterQueue": namespace}),
        (api.Workload, "train", {"queueName": "main", "podSets": [{"name": "main", "template": template}]}),
        (Trigger, "orders", {"broker": "shop", "subscriber": {"uri": "http://orders.example"}}),
        (KafkaUser, "billing", {}),
    ):
        metadata = {"name": name, "namespace": namespace if kind.api.namespaced else ""}
        await client.create_from(kind, {"metadata": metadata, "spec": spec})
    app = Top(panels(client, namespace), "server", 1)
    async with app.run_test(size=(160, 50)) as pilot:
        for words in "0/2", "train", "No room", f"{namespace}/orders", f"{namespace}/billing":
            await eventually(partial(shows, app, words))
        for table, subject in zip(list(app.query(Table))[1:], ("Workload", "Trigger", "KafkaUser"), strict=True):
            table.focus()
            await pilot.press("enter")
            await eventually(lambda subject=subject: f"{subject} {namespace}/" in shown(app))
            await pilot.press("escape")
