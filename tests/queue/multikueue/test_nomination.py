from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, strategies as st

from trimtab import UsageError, with_condition
from trimtab.queue.api import Workload, WorkloadStatus
from trimtab.queue.config import Configuration, load
from trimtab.queue.config.sections import ALL_AT_ONCE, INCREMENTAL, File, IncrementalDispatcher, MultiKueue
from trimtab.queue.multikueue.nomination import ROUND, nominate

START = datetime(2030, 1, 1, tzinfo=UTC)
CLUSTERS = ("e", "d", "c", "b", "a")


def asked(dispatcher, minutes=0, down=(), so_far=(), step=2, **gates):
    section = MultiKueue(
        dispatcher_name=dispatcher, incremental_dispatcher_config=IncrementalDispatcher(step_size=step)
    )
    conditions = with_condition((), "QuotaReserved", True, "QuotaReserved", "", at=START)
    workload = Workload(status=WorkloadStatus(conditions=conditions, nominated_cluster_names=tuple(so_far)))
    config = Configuration(File(multi_kueue=section, feature_gates=gates))
    return nominate(workload, CLUSTERS, down, config, START + timedelta(minutes=minutes))


def test_all_at_once_asks_every_worker_that_is_up():
    assert asked(ALL_AT_ONCE, down="c") == (("e", "d", "b", "a"), None)


def test_an_external_dispatcher_is_left_to_itself():
    assert asked("example.com/mine", minutes=60, so_far="b") == (("b",), None)


def test_incremental_dispatch_widens_by_rounds():
    assert asked(INCREMENTAL) == (("e", "d"), ROUND)
    assert asked(INCREMENTAL, minutes=6) == (("e", "d", "c", "b"), timedelta(minutes=4))
    assert asked(INCREMENTAL, minutes=10) == (CLUSTERS, None)
    assert asked(INCREMENTAL, down="e").clusters == ("d", "c")


def test_the_gates_of_incremental_dispatch():
    assert asked(INCREMENTAL, MultiKueueIncrementalDispatcherConfig=False).clusters == ("e", "d", "c")
    assert asked(INCREMENTAL, MultiKueueIncrementalDispatcherRespectConfigOrder=False).clusters == ("a", "b")


@given(st.integers(1, 6), st.lists(st.sets(st.sampled_from(CLUSTERS)), max_size=4))
def test_nobody_is_dropped_and_in_the_end_all_are_asked(step, outages):
    so_far = ()
    for round, down in enumerate([*outages, *[()] * len(CLUSTERS)]):
        now = asked(INCREMENTAL, 5 * round, down, so_far, step).clusters
        assert set(so_far) <= set(now)
        so_far = now
    assert so_far == CLUSTERS


@pytest.mark.parametrize(
    ("section", "named"),
    [("{origin: 'no spaces'}", "origin"), ("{incrementalDispatcherConfig: {stepSize: 0}}", "stepSize")],
)
def test_a_faulty_section_is_refused_by_name(tmp_path, section, named):
    path = tmp_path / "config.yaml"
    path.write_text(f"apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nmultiKueue: {section}\n")
    with pytest.raises(UsageError, match=named):
        load(path)
