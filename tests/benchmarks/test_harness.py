import json
import shlex

from benchmarks.harness import Subject, compare, metered, parser
from trimtab.testing import eventually


def report(capsys, figures, *arguments):
    options = parser("", command="ours", cases=["only"]).parse_args(["--versus=theirs", *arguments])
    status = compare(options, lambda _, side: next(figures[side]), higher_is_better=["rate"], lower_is_better=["cpu"])
    return status, json.loads(capsys.readouterr().out)


def test_ratios_come_from_medians_and_are_above_one_when_we_did_better(capsys):
    figures = {
        "command": ({"rate": rate, "cpu": 1} for rate in (10, 900, 30)),
        "versus": ({"rate": 10, "cpu": cpu} for cpu in (4, 5, 1)),
    }
    status, result = report(capsys, figures, "--runs=3")
    assert (status, result["ratios"]) == (0, {"only": {"rate": 3, "cpu": 4}})


def test_one_failed_run_fails_the_benchmark_and_gives_no_ratio(capsys):
    figures = {"command": ({"rate": 1 / count} for count in (1, 1, 0)), "versus": iter([{"rate": 1}] * 3)}
    status, result = report(capsys, figures, "--runs=3")
    assert (status, result["ratios"]) == (1, {"only": {}})
    assert "ZeroDivisionError" in result["command"]["only"]["error"]


async def test_only_the_subjects_writes_are_counted(plane, namespace):
    create = shlex.join([str(plane.binaries["kubectl"]), "create", "configmap", "a", f"--namespace={namespace}"])
    script = f"export KUBECACHEDIR={plane.directory}/kubectl-cache; {create}; {create}; echo done; exec sleep 600"
    with Subject(shlex.join(["sh", "-c", script]), plane) as subject:
        async with metered(subject, objects=1) as figures:
            subject.start()
            plane.kubectl("create", "configmap", "b", "-n", namespace)
            await eventually(lambda: "done" in subject.process.output())
    assert (figures["writes"], figures["conflicts_per_object"]) == ({"create configmaps": 2}, 1)
    assert figures["peak_rss_mb"] > 0
