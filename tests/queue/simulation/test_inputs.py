import json

import pytest

from tests.queue.simulation.world import jobs, queue
from trimtab import UsageError, replace
from trimtab.kube.model import encode
from trimtab.queue.simulation.cells import plain_number
from trimtab.queue.simulation.history import HEADER, History, completed
from trimtab.queue.simulation.inputs import read_history, read_objects

CLEAN = "name,queue,submitted,duration,cpu\na,q,2026-03-02 09:30:00,5400,0.5\nb,q,2026-03-13 14:00:00,60,2\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history(tmp_path / "file")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Jobs in March,,,,\n\n" + CLEAN + ",,,,\n" + CLEAN.splitlines()[0],
        "sep=;\nName;Queue;Submitted;Duration;CPU;\na;q;02.03.2026 09:30;1:30:00;0,5;\nb;q;13.03.2026 14:00;1m;2,0;",
        'name, queue, submitted, duration, cpu\na,q,3/2/26 9:30 AM,"5,400",500m\n b ,q,3/13/26 2:00 PM,60.0,2',
        "cpu,duration,submitted,queue,name\n.5,1h30m,2026-03-02T10:30:00+01:00,q,a\n2,6e1,1773410400,q,b",
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(CLEAN)
    assert [(job.submitted, job.seconds) for job in read(saved).jobs] == [(1772443800, 5400), (1773410400, 60)]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("q;01/02/2026 10:00;1;1", "line 2: submitted .* day or the month"),
        ("q;46083,4;1;1", "a spreadsheet's days"),
        ("q;0;1.234;1", "could be 1234 or a fraction"),
        ("q;0;10:30;1", "line 2: duration '10:30'"),
        ("q;0;-1;1", "between nothing and"),
        ("q;0;1;-2", "negative"),
        ("q;0;1;lots", "cpu 'lots'"),
        (";0;1;1", "queue is empty"),
        ("q;0;1;1;7", "more cells"),
    ],
)
def test_a_doubtful_cell_is_refused_by_its_line(read, row, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(f"queue;submitted;duration;cpu\n{row}")


def test_the_case_of_a_resource_does_not_matter(read):
    [job] = read("QUEUE,SUBMITTED,DURATION,NVIDIA.COM/GPU,HUGEPAGES-2MI\nq,0,1,1,4Mi").jobs
    assert job.pod_sets[0].pod.spec.containers[0].resources.requests.keys() == {"nvidia.com/gpu", "hugepages-2Mi"}


def test_a_recording_survives_a_cut_and_has_a_version(read):
    [job] = jobs("a,q,0,10,1")
    first, last = replace(job, uid="u", ended=False), replace(job, uid="u", seconds=20)
    history = read(HEADER + encode(first) + b"\n" + encode(last)[:30] + b"\n" + encode(last))
    assert history.jobs == [last]
    assert "Line 3" in history.notes[0]
    with pytest.raises(UsageError, match="version 2"):
        read(HEADER.replace(b"1", b"2"))


def test_a_job_that_has_not_ended_takes_the_median_of_its_queue():
    *ended, short, long = jobs("a,q,0,10,1", "b,q,0,30,1", "c,other,0,900,1", "d,q,1,5,1", "e,q,1,50,1")
    history = completed(History([*ended, replace(short, ended=False), replace(long, ended=False)]))
    assert [job.seconds for job in history.jobs[3:]] == [20, 50]


def test_queues_are_read_as_the_cluster_would_take_them(tmp_path):
    file, older = tmp_path / "queues.json", queue("q", 1).manifest() | {"apiVersion": "kueue.x-k8s.io/v1beta1"}
    older["spec"] |= {"cohort": "c", "preemption": None}
    file.write_text(json.dumps(older))
    assert read_objects([file], "default")[0].spec.cohort_name == "c"
    file.write_text(json.dumps(queue("q", -1).manifest()))
    with pytest.raises(UsageError, match=r"ClusterQueue q: .*nominalQuota"):
        read_objects([file], "default")


def test_a_grouped_number_keeps_its_size_before_a_unit():
    assert [plain_number(text, ",") for text in ("4,096Mi", "1,800s", "1.5Gi")] == ["4096Mi", "1800s", "1.5Gi"]
    with pytest.raises(ValueError, match="could be 4096"):
        plain_number("4,096Mi", ";")


def test_a_misspelt_field_is_refused(tmp_path):
    manifest = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Cohort", "metadata": {"name": "c"}}
    (tmp_path / "c.json").write_text(json.dumps(manifest | {"spec": {"fairSharing": {"wieght": 2}}}))
    with pytest.raises(UsageError, match=r"no field spec\.fairSharing\.wieght"):
        read_objects([tmp_path / "c.json"], "default")
