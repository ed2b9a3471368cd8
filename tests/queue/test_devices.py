import json

import pytest

from trimtab import Launch, UsageError
from trimtab.kube.model import convert
from trimtab.queue import operator
from trimtab.queue.api import ClusterQueue, LocalQueue, ResourceFlavor, Workload
from trimtab.queue.config import load
from trimtab.queue.devices import DeviceClass, ResourceClaimTemplate, ResourceSlice
from trimtab.queue.devices.kinds import Device
from trimtab.queue.devices.selectors import SelectorError, selects
from trimtab.queue.scheduler import Intake, Scheduler
from trimtab.queue.scheduler.amounts import quantity_of
from trimtab.testing import eventually

DRIVER = "gpu.example.com"
WHOLE = {"name": "example.com/gpu", "deviceClassNames": ["whole"]}
COUNTER = {
    "name": "memory",
    "driver": DRIVER,
    "deviceSelector": {"cel": {"expression": f"device.driver == '{DRIVER}'"}},
}
PARTS = {"name": "example.com/gpu-memory", "deviceClassNames": ["part"], "sources": [{"counter": COUNTER}]}


def config_file(folder, *mappings):
    header = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    (folder / "config.json").write_text(json.dumps(header | {"resources": {"deviceClassMappings": mappings}}))
    return folder / "config.json"


def made(kind, name, **spec):
    metadata = {"name": name, "namespace": "default" if kind.api.namespaced else ""}
    return {"apiVersion": kind.api.api_version, "kind": kind.api.kind, "metadata": metadata, "spec": spec}


def queues():
    quotas = [{"name": WHOLE["name"], "nominalQuota": 4}, {"name": PARTS["name"], "nominalQuota": "80Gi"}]
    group = {"coveredResources": [quota["name"] for quota in quotas], "flavors": [{"name": "f", "resources": quotas}]}
    return [
        made(ResourceFlavor, "f"),
        made(ClusterQueue, "q", namespaceSelector={}, resourceGroups=[group]),
        made(LocalQueue, "q", clusterQueue="q"),
    ]


def template(device_class, count=1, selector=None, **more):
    selectors = [{"cel": {"expression": selector}}] if selector else []
    request = {"deviceClassName": device_class, "count": count, "selectors": selectors, **more}
    return made(ResourceClaimTemplate, "t", spec={"devices": {"requests": [{"name": "r", "exactly": request}]}})


def twice(claim_template):
    requests = claim_template["spec"]["spec"]["devices"]["requests"]
    requests.append(requests[0] | {"name": "again"})
    return claim_template


def workload(name="w", count=1, requests=None, claim=None):
    claims = [] if requests else [{"name": "c", **(claim or {"resourceClaimTemplateName": "t"})}]
    container = {"name": "main", "image": "none", "resources": {"requests": requests or {}}}
    pods = {"name": "main", "count": count, "template": {"spec": {"containers": [container], "resourceClaims": claims}}}
    return made(Workload, name, queueName="q", podSets=[pods])


def partitions(*sizes, of=1):
    devices = [
        {"attributes": {"profile": {"string": size}}, "consumesCounters": [{"counters": {"memory": {"value": size}}}]}
        for size in sizes
    ]
    return made(ResourceSlice, "s", driver=DRIVER, pool={"name": "p", "resourceSliceCount": of}, devices=devices)


@pytest.fixture
def charge(tmp_path):
    """Takes in objects, and says what the Workload is charged, or why it waits."""
    config = load(config_file(tmp_path, WHOLE, PARTS))
    scheduler = Scheduler(config)
    intake = Intake(config, scheduler)
    kinds = {kind.api.kind: kind for kind in intake.kinds}

    def after(*objects):
        for obj in objects:
            intake.observe(None, convert(obj, kinds[obj["kind"]]))
        (demand,) = scheduler.ticket(convert(workload(), Workload).key).shape
        return demand.pod.fault or {name: str(quantity_of(name, amount)) for name, amount in demand.pod.requests}

    after(*queues(), made(DeviceClass, "whole"), made(DeviceClass, "part"), workload())
    return after


def test_a_claim_is_charged_once_its_template_exists(charge):
    assert charge() == "its ResourceClaimTemplate t: it does not exist"
    assert charge(template("whole", 2)) == {"example.com/gpu": "2"}


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([template("other")], "DeviceClass other is in none of the deviceClassMappings"),
        ([template("whole", allocationMode="All")], "must be for an exact count"),
        ([template("whole", adminAccess=True)], "without adminAccess"),
        ([workload(claim={"resourceClaimName": "shared"})], "shares the ResourceClaim shared"),
        ([template("whole", 2, "true"), partitions("10Gi")], "fewer than 2 devices of whole match"),
        ([template("part"), partitions("10Gi", of=2)], "fewer than 1 devices of part match"),
        ([template("part", 1, "device.nothing"), partitions("10Gi")], "cannot be evaluated"),
        ([template("whole", 1, f"device.attributes['{DRIVER}'].cores > 1"), partitions("10Gi")], "cores"),
        ([template("part", 1, "isIP(device.driver)"), partitions("10Gi")], "undeclared reference to 'isIP'"),
        ([twice(template("whole", 1, "true")), partitions("10Gi")], "need 2 different devices, and only 1 match"),
    ],
)
def test_what_cannot_be_counted_waits_with_the_cause(charge, objects, reason):
    assert reason in charge(*objects)


def test_a_function_that_is_missing_here_does_not_hold_up_whole_devices(charge):
    assert charge(template("whole", 1, "isIP(device.driver)"), partitions("10Gi")) == {"example.com/gpu": "1"}


def test_a_partition_costs_the_most_that_it_could_turn_out_to_be(charge):
    assert charge(template("part", 2), partitions("10G", "20G", "40G")) == {PARTS["name"]: "80G"}
    small = f"device.attributes['{DRIVER}'].profile != '40G'"
    assert charge(template("part", 2, small)) == {PARTS["name"]: "40G"}
    assert charge(partitions("10Gi", "10Gi")) == {PARTS["name"]: "20Gi"}


def test_an_extended_resource_shares_the_quota_of_its_class(charge):
    assert charge(workload(requests={"vendor.example/gpu": 3})) == {"vendor.example/gpu": "3"}
    assert charge(made(DeviceClass, "whole", extendedResourceName="vendor.example/gpu")) == {"example.com/gpu": "3"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0", True),
        ("device.capacity['gpu.example.com'].memory == quantity('40960Mi')", True),
        ("device.capacity['gpu.example.com'].memory.isLessThan(quantity('40G'))", False),
        ("device.attributes['gpu.example.com'].driverVersion.isGreaterThan(semver('1.9.0'))", True),
        ("device.attributes['gpu.example.com'].driverVersion.isLessThan(semver('1.10.0'))", True),
        ("device.attributes['other.example'].model.lowerAscii() == 'a100'", True),
        ("has(device.attributes['absent.example'].model)", False),
        ("'absent.example' in device.attributes && device.attributes['absent.example'].model == 'x'", False),
        ("cel.bind(gpu, device.attributes['other.example'], gpu.model.startsWith('A') && !has(gpu.cores))", True),
        ("cel.bind(domain, 'absent.example', device.capacity[domain].?memory.hasValue())", False),
        ("device.attributes[device.driver].?cores.orValue(8) > 7", True),
        ("device.capacity[device.driver].?memory.orValue(quantity('0')).isGreaterThan(quantity('1Gi'))", True),
        ("device.capacity[device.driver].memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825", True),
        ("quantity('1500m').isInteger() || isQuantity('much') || sign(quantity('-1')) != -1", False),
        ("quantity('1500m').asApproximateFloat() == 1.5", True),
        ("semver('v01.2', true) == semver('1.2.0+build') && isSemver('v1', true) && !isSemver('01.2.0')", True),
        ("device.attributes[device.driver].driverVersion.minor() == 10", True),
        ("sets.contains(['A100', 'H100'], [device.attributes['other.example'].model])", True),
        ("device.attributes.exists(domain, values, 'model' in values && domain.split('.')[0] == 'other')", True),
        ("[1, 3].isSorted() && [1, 3].sum() == 4 && [1, 3].max() == 3 && [3, 1].sort()[0] == 1", True),
        ("'x.attributes[y]'.size() == 15 && device.driver.indexOf('.') == 3", True),
        ("device.attributes['other.example'].model.find('([0-9])(?P<more>[0-9(]+)') == '100'", True),
        ("'1g.5gb'.findAll('[0-9]') == ['1', '5'] && '1g.5gb'.findAll('g', 1) == ['g'] && 'a'.find('b') == ''", True),
        ("device.allowMultipleAllocations", False),
    ],
)
def test_selectors_have_the_functions_of_kubernetes(expression, expected):
    attributes = {"driverVersion": {"version": "1.10.0-rc.1"}, "other.example/model": {"string": "A100"}}
    device = convert({"attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}}, Device)
    assert selects(expression, DRIVER, device) is expected


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("device.driver", "neither true nor false"),
        ("quantity('1500m').asInteger() == 2", "1500m is not an integer"),
        ("'a'.find('(') == ''", "regular expression"),
        ("semver('1.2').major() == 1", "not a semantic version"),
        ("lists.range(1000).all(a, lists.range(1000).all(b, true))", "budget exceeded"),
    ],
)
def test_a_selector_that_gives_no_truth_value_says_why(expression, fault):
    with pytest.raises(SelectorError, match=fault):
        selects(expression, DRIVER, Device())


def test_a_class_cannot_be_counted_twice(tmp_path):
    with pytest.raises(UsageError, match="whole is mapped twice"):
        load(config_file(tmp_path, WHOLE, WHOLE | {"name": "example.com/other"}))


def test_a_faulty_selector_in_the_configuration_is_refused_at_start(tmp_path):
    counter = COUNTER | {"deviceSelector": {"cel": {"expression": "devise.driver == 'x'"}}}
    with pytest.raises(UsageError, match=r"gpu-memory: .*undeclared reference to 'devise"):
        operator(Launch(config=config_file(tmp_path, PARTS | {"sources": [{"counter": counter}]})))


@pytest.fixture
def plane(start_plane):
    return start_plane()


async def test_claimed_devices_are_held_to_their_quota(plane, trimtab_run, tmp_path):
    process = trimtab_run("queue", "--config", config_file(tmp_path, WHOLE))
    await eventually(lambda: '"msg":"ready"' in process.output())
    plane.apply(*queues(), workload("small", count=2), workload("large", count=3), template("whole", 2))
    plane.apply(workload("lost", claim={"resourceClaimTemplateName": "absent"}))

    def status(name):
        return plane.request("GET", f"/apis/{Workload.api.api_version}/namespaces/default/workloads/{name}")["status"]

    usage = await eventually(lambda: status("small")["admission"]["podSetAssignments"][0]["resourceUsage"])
    assert usage == {"example.com/gpu": "4"}
    await eventually(lambda: "example.com/gpu" in status("large")["conditions"][0]["message"])
    assert "admission" not in status("large")
    await eventually(lambda: "absent: it does not exist" in status("lost")["conditions"][0]["message"])
    assert [status(name)["conditions"][0]["reason"] for name in ("large", "lost")] == ["Pending", "Inadmissible"]
