"""Runs the CloudEvents SQL test kit, which is not ours to copy: `make conformance SUITE=cesql CASES=cesql_tck`."""

import pytest
import yaml

from trimtab.eventing.routing import cesql

EVENT = {"specversion": "1.0", "id": "1", "source": "/kit", "type": "kit"}
CONTRADICT_THE_SPECIFICATION = {
    "Invalid int cast": "`NOT 10` is false: section 3.7 requires the implicit cast from Integer to Boolean",
}


class Loader(yaml.SafeLoader):
    """Keeps timestamps as text."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_yaml_str)


def pytest_generate_tests(metafunc):
    folder, cases = metafunc.config.getoption("cases"), []
    for file in sorted(folder.glob("*.yaml")) if folder else ():
        typed, literal = (yaml.load(file.read_bytes(), loader)["tests"] for loader in (Loader, yaml.BaseLoader))
        for case, text in zip(typed, literal, strict=True):
            reason = CONTRADICT_THE_SPECIFICATION.get(text["name"])
            marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
            cases.append(pytest.param(case | {"expression": text["expression"]}, id=text["name"], marks=marks))
    metafunc.parametrize("case", cases)


def test_case(case):
    if case.get("error") == "parse":
        with pytest.raises(cesql.ParseError):
            cesql.parse(case["expression"])
        return
    value, error = cesql.parse(case["expression"]).evaluate(case.get("event", EVENT) | case.get("eventOverrides", {}))
    assert (value, type(value), error and error.kind) == (case["result"], type(case["result"]), case.get("error"))
