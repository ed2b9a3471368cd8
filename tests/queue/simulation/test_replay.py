import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from typer.testing import CliRunner

from tests.queue.simulation.world import jobs, played, queue
from trimtab import UsageError
from trimtab.cli import app
from trimtab.kube.model import convert
from trimtab.queue.api import LocalQueue, WorkloadPriorityClass
from trimtab.queue.config import Configuration
from trimtab.queue.config.reading import read_configuration
from trimtab.queue.simulation.history import completed, history_of
from trimtab.queue.simulation.inputs import read_objects
from trimtab.queue.simulation.page import page
from trimtab.queue.simulation.parallel import play
from trimtab.queue.simulation.report import compare

EXAMPLE = Path(__file__).parents[3] / "examples/simulate"
PREEMPTS = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}


def timetable(replay):
    return [(replay.jobs[run.job].name, run.start, run.end) for run in replay.runs]


def configured(**sections):
    document = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **sections}
    return Configuration(read_configuration([document], "config"))


def test_more_quota_shortens_waits():
    history = jobs("a,q,0,100,2", "b,q,0,100,2", "c,q,50,100,2")
    [row] = compare([played([queue("q", 2)], history), played([queue("q", 4)], history)]).queues
    assert (row.before.wait_p50_seconds, row.before.wait_p95_seconds) == (100, 150)
    assert (row.after.wait_p50_seconds, row.after.wait_p95_seconds) == (0, 50)
    assert [side.resources["cpu"].utilisation for side in row.outcomes] == [1, 0.5]
    assert row.after.resources["cpu"].timeline == (4,) * 32 + (2,) * 32 + (0,) * 32
    assert row.after.waiting_timeline == (0,) * 16 + (1,) * 16 + (0,) * 64


@pytest.mark.parametrize(("resuming", "end"), [(False, 150), (True, 120)])
def test_a_borrower_is_preempted_and_runs_again(resuming, end):
    queues = [queue("owner", 2, cohortName="c", preemption=PREEMPTS), queue("guest", 1, cohortName="c")]
    replay = played(queues, jobs("a,guest,0,100,3", "b,owner,30,20,2"), resuming=resuming)
    assert timetable(replay) == [("a", 0, 30), ("b", 30, 50), ("a", 50, end)]
    guest, owner = (row.before for row in compare([replay]).queues)
    assert (guest.jobs, guest.preempted, guest.wait_p50_seconds, owner.preempting) == (1, 1, 20, 1)
    assert guest.resources["cpu"].borrowed == pytest.approx(2 * (end - 20) / end)


def test_jobs_that_can_never_run_are_counted_and_explained():
    report = compare([played([queue("q", 2)], jobs("huge,q,0,10,3", "lost,typo,0,10,1", "fine,q,0,10,1"))])
    assert (report.total.before.jobs, report.total.before.never_admitted) == (3, 2)
    assert "cpu" in report.queues[0].before.never_admitted_reason
    assert any("lost in typo" in note and "does not exist" in note for note in report.notes)


def test_devices_in_files_are_charged(tmp_path):
    def manifest(api, kind, name, **spec):
        return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}

    kueue, request = "kueue.x-k8s.io/v1beta2", {"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": 2}}
    pod = {"containers": [{"name": "main"}], "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two"}]}
    flavors = [{"name": "standard", "resources": [{"name": "gpus", "nominalQuota": 3}]}]
    groups = [{"coveredResources": ["gpus"], "flavors": flavors}]
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod}}]
    manifests = [
        manifest("resource.k8s.io/v1", "DeviceClass", "gpu"),
        manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "two", spec={"devices": {"requests": [request]}}),
        manifest(kueue, "ClusterQueue", "q", namespaceSelector={}, resourceGroups=groups),
        *(manifest(kueue, "Workload", name, queueName="q", podSets=pod_sets) for name in "ab"),
    ]
    (tmp_path / "all.json").write_text("\n".join(map(json.dumps, manifests)))
    objects = read_objects([tmp_path / "all.json"], "default")
    config = configured(resources={"deviceClassMappings": [{"name": "gpus", "deviceClassNames": ["gpu"]}]})
    replay = played(objects, completed(history_of(objects[-2:], now=0)).jobs, config)
    assert timetable(replay) == [("a", 0, 3600), ("b", 3600, 7200)]


def test_time_limits_classes_checks_and_blocked_admission():
    history = jobs("a,q,0,100,1,,30", "b,q,0,10,1,top", header="name,queue,submitted,duration,cpu,priority,time limit")
    checked = queue("q", 1, admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    top = convert({"metadata": {"name": "top"}, "value": 5}, WorkloadPriorityClass)
    assert timetable(played([checked, top], history)) == [("b", 0, 10), ("a", 10, 40)]
    blocking = configured(waitForPodsReady={"timeout": "5m", "blockAdmission": True})
    assert timetable(played([queue("q", 2), top], history, blocking)) == [("b", 0, 10), ("a", 0, 30)]
    with pytest.raises(UsageError, match="no such class"):
        played([checked], history)


def test_past_usage_counts_under_admission_fair_sharing():
    config = configured(admissionFairSharing={"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"})
    objects = [queue("q", 1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})]
    for name in "heavy", "light":
        objects.append(
            convert({"metadata": {"name": name, "namespace": "n"}, "spec": {"clusterQueue": "q"}}, LocalQueue)
        )
    history = jobs("a,heavy,0,600,1", "b,heavy,1,10,1", "c,light,2,10,1")
    assert [name for name, *_ in timetable(played(objects, history, config))] == ["a", "c", "b"]


ROWS = st.tuples(st.sampled_from("xyz"), st.integers(0, 40), st.integers(0, 30), st.integers(1, 6), st.integers(0, 2))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=25), st.booleans(), st.booleans())
def test_every_job_runs_its_time_within_the_quota(rows, fair, resuming):
    config = configured(fairSharing={"preemptionStrategies": ["LessThanInitialShare"]}) if fair else None
    history = jobs(*(",".join(map(str, ("", *row))) for row in rows))
    replay = played(
        [queue(n, 2, cohortName="c", preemption=PREEMPTS) for n in "xyz"], history, config, resuming=resuming
    )
    for number, job in enumerate(history):
        runs = [run for run in replay.runs if run.job == number]
        assert runs[0].start >= job.submitted
        assert sum(run.end - run.start for run in (runs if resuming else runs[-1:])) == job.seconds
    for moment in {run.start for run in replay.runs}:
        assert sum(sum(run.usage.values()) for run in replay.runs if run.start <= moment < run.end) <= 6000


def test_cohorts_played_side_by_side_come_out_as_when_played_together():
    history = jobs(*(f"j{n},{'wxyz'[n * n % 11 % 4]},{n // 3},{n % 11},{1 + n % 5},{n % 3}" for n in range(200)))
    queues = [
        queue(name, 2, cohortName=cohort, preemption=PREEMPTS) for name, cohort in zip("wxyz", "abab", strict=True)
    ]
    together, progress = played(queues, history), []
    assert len(together.setting.independent(history)) == 2
    assert compare(play([together.setting], history, False, progress.append)) == compare([together])
    assert sum(progress) == 200


def test_names_stay_text_in_the_page():
    name = '<script>alert("x")</script>\x1b[31m'
    history = jobs("<img src=x>,<i>,0,10,1", "a,<script>alert('x')</script>,0,10,1")
    queues = [queue(name, 1), queue("<script>alert('x')</script>", 1)]
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(written := page(compare([played(queues, history)])))
    assert {"svg", "polyline", "table"} <= tags
    assert not tags & {"script", "img", "i", "link", "a"}
    assert '<script>alert("x")</script>\\x1b[31m' in text
    assert "<img src=x> in <i>" in "".join(text)
    assert "\x1b" not in written


def test_the_example_from_the_command_line(tmp_path):
    files = [f"-f{EXAMPLE}/queues.yaml", f"--change={EXAMPLE}/change.yaml", f"--history={EXAMPLE}/jobs.csv"]
    table = CliRunner().invoke(app, ["queue", "simulate", *files, f"--html={tmp_path}/page.html"]).stdout
    assert re.search(r"^research +nvidia.com/gpu +60 +\S+ -> ", table, re.MULTILINE)
    assert "<h2>research</h2>" in (tmp_path / "page.html").read_text()
    research = json.loads(CliRunner().invoke(app, ["queue", "simulate", *files, "-ojson"]).stdout)["queues"][-1]
    assert research["after"]["waitP95Seconds"] < research["before"]["waitP95Seconds"]
    assert research["after"]["preempted"] > research["before"]["preempted"] == 0
