import json

import pytest

from trimtab import Invalid
from trimtab.kube.conversion import KEPT_OF_NEWEST, converted, downgraded_patch
from trimtab.queue.api import Workload


def workload(version, **metadata):
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "metadata": {"resourceVersion": "1", **metadata}, "spec": {}}


@pytest.mark.parametrize(
    "kept",
    ["not JSON", "[]", '{"spec": {"priorityClassRef": {"kind": "Other"}}}', '{"spec": {"a": ' + "[" * 100_000],
    ids=["text", "list", "unknown-kind", "deep"],
)
def test_an_edited_annotation_cannot_fail_the_conversion_of_a_whole_list(kept):
    older = workload("v1beta1", annotations={KEPT_OF_NEWEST: kept})
    assert converted(Workload.api, older, "v1beta2")["spec"] == {}


@pytest.mark.parametrize("step", [{"op": "test", "path": "/spec", "value": 1}, {"op": "remove", "path": "/spec/a/b"}])
def test_a_json_patch_that_does_not_fit_is_refused_as_the_server_would(step):
    with pytest.raises(Invalid):
        downgraded_patch(Workload.api, json.dumps(workload("v1beta2")).encode(), [step], "v1beta1")
