import asyncio
import re
import ssl
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from trimtab import Controller, Election, ForThisRun, Launch, Rate, ServingTls, UsageError
from trimtab.queue.api import Workload
from trimtab.queue.config import gates, load
from trimtab.queue.config.settings import LEASE, add_workers, settings_for

IN_POD = Launch(in_cluster=True, namespace="batch-system")


@pytest.fixture
def configure(tmp_path):
    def write_and_load(text="", version="v1beta2"):
        path = tmp_path / "config.yaml"
        path.write_text(f"apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\n{text}")
        return load(path)

    return write_and_load


def test_defaults():
    config = load(None, "batch-system")
    assert config.frameworks == ("batch/job",)
    assert (config.pods_ready.timeout, config.pods_ready.block_admission) == (timedelta(minutes=30), False)
    assert config.fair_sharing == ()
    names = ("kube-system", "batch-system", "team")
    assert [name for name in names if config.managed_namespaces.matches({"kubernetes.io/metadata.name": name})] == [
        "team"
    ]
    settings = settings_for(config, IN_POD)
    assert (settings.election, settings.write_rate) == (Election(LEASE, "batch-system"), None)


def test_v1beta1_turns_sections_on_by_a_field(configure):
    off = configure("fairSharing: {enable: false}\nwaitForPodsReady: {timeout: 1m}", "v1beta1")
    assert (off.fair_sharing, off.pods_ready) == ((), None)
    on = configure("fairSharing: {enable: true}\nwaitForPodsReady: {enable: true}", "v1beta1")
    assert on.fair_sharing == ("LessThanOrEqualToFinalShare", "LessThanInitialShare")
    assert (on.pods_ready.timeout, on.pods_ready.block_admission) == (timedelta(minutes=5), True)


def test_a_section_whose_lines_are_commented_out_is_absent(configure):
    assert configure("fairSharing:\n# preemptionStrategies: []\nmetrics:\n").fair_sharing == ()


def test_a_file_for_a_pod_becomes_the_runtime_s_settings(configure):
    config = configure("""
health: {healthProbeBindAddress: ":8081"}
metrics: {bindAddress: "0"}
webhook: {port: 9444, certDir: /certs/of/the/pod}
internalCertManagement: {enable: false}
leaderElection: {leaseDuration: 2m17s, renewDeadline: 1m47s, retryPeriod: 26s, resourceNamespace: ""}
clientConnection: {qps: 50, burst: 100}
controller: {groupKindConcurrency: {Workload.kueue.x-k8s.io: 40}}
""")
    settings = settings_for(config, IN_POD)
    assert (settings.probes, settings.metrics, settings.write_rate) == (":8081", None, Rate(50, 100))
    assert (settings.webhooks.address, settings.webhooks.certificates) == (":9444", Path("/certs/of/the/pod"))
    assert settings.election == Election(LEASE, "batch-system", 137, 107, 26)
    assert settings_for(config, Launch()).webhooks.certificates is None
    add_workers(config, [controller := Controller(Workload)])
    assert controller.workers == 40


@pytest.mark.parametrize(
    ("address", "launch", "secure"),
    [("", IN_POD, True), ("", Launch(), False), ("127.0.0.1:8443", Launch(), False), ("0.0.0.0:8443", Launch(), True)],
)
def test_metrics_are_guarded_wherever_another_machine_can_reach_them(configure, address, launch, secure):
    assert settings_for(configure(f"metrics: {{bindAddress: '{address}'}}"), launch).secure_metrics is secure


def test_settings_without_meaning_are_named(configure):
    config = configure("pprofBindAddress: ':6060'\nfeatureGates: {SanitizePodSets: false, PartialAdmission: true}")
    assert config.without_effect() == ["pprofBindAddress", "featureGates.SanitizePodSets"]


@pytest.mark.parametrize(
    ("version", "text", "named"),
    [
        ("v1", "", "apiVersion"),
        ("v1beta2", "---\nkind: Configuration", "2 documents"),
        ("v1beta2", "integrations: {framework: [pod]}", "framework"),
        ("v1beta2", "managedJobsNamespaceSelector: {matchLabel: {a: b}}", "matchLabel"),
        ("v1beta2", "managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Is}]}", "'Is'"),
        ("v1beta2", "integrations: {frameworks: [pod]}\nmanagedJobsNamespaceSelector: {}", "kube-system"),
        ("v1beta2", "waitForPodsReady: {enable: true}", "enable"),
        ("v1beta2", "waitForPodsReady: {timeout: 30}", "waitForPodsReady.timeout"),
        ("v1beta2", "waitForPodsReady: {timeout: -1m}", "negative"),
        ("v1beta2", "fairSharing: {preemptionStrategies: []}", "preemptionStrategies"),
        ("v1beta2", "resources: {transformations: [{input: a}, {input: a}]}", "same input"),
        ("v1beta2", "resources: {transformations: [{input: a, outputs: {b: lots}}]}", "'lots' is not a quantity"),
        ("v1beta2", "resources: {deviceClassMappings: [{name: a}]}", "deviceClassMappings"),
        ("v1beta2", "namespace: My Team", "namespace must consist of"),
        ("v1beta2", "tls: {minVersion: VersionTLS11}", "tls.minVersion"),
        ("v1beta2", "tls: {cipherSuites: [TLS_AES_128_GCM]}", "no cipher suite 'TLS_AES_128_GCM'"),
        ("v1beta2", "tls: {curvePreferences: [4588]}", "curvePreferences must include"),
        ("v1beta2", "featureGates: {PriorityBoost: true}", "PriorityBoost: only false"),
        ("v1beta2", "featureGates: {PartialAdmision: true}", "did you mean PartialAdmission?"),
        ("v1beta1", "waitForPodsReady: {enabled: true}", "enabled"),
        ("v1beta1", "fairSharing: [on]", "fairSharing"),
        ("v1beta1", "integrations: {podOptions: {podSelector: {}}}", "podOptions"),
    ],
)
def test_refused_by_name(configure, version, text, named):
    with pytest.raises(UsageError, match=f"config.yaml: .*{re.escape(named)}"):
        configure(text, version)


CERTIFICATE = ForThisRun(["127.0.0.1"])
AES_256 = "cipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, TLS_RSA_WITH_AES_128_CBC_SHA]"


@pytest.mark.parametrize(
    ("text", "version", "cipher", "curve", "accepted"),
    [
        ("", "TLSv1_2", "AES128", "", True),
        ("tls: {minVersion: VersionTLS13}", "TLSv1_2", "ALL", "", False),
        ("tls: {minVersion: VersionTLS13}", "TLSv1_3", "ALL", "", True),
        ("tls: {minVersion: VersionTLS13}\nfeatureGates: {TLSOptions: false}", "TLSv1_2", "ALL", "", True),
        (f"tls: {{{AES_256}}}", "TLSv1_2", "AES128", "", False),
        (f"tls: {{{AES_256}}}", "TLSv1_2", "AES256", "", True),
        ("tls: {cipherSuites: [TLS_AES_128_GCM_SHA256]}", "TLSv1_2", "ALL", "", False),
        ("tls: {curvePreferences: [4588, 29]}", "TLSv1_3", "ALL", "X25519", True),
        ("tls: {curvePreferences: [4588, 29]}", "TLSv1_3", "ALL", "secp384r1", False),
    ],
)
async def test_a_listener_offers_no_more_than_tls_allows(configure, text, version, cipher, curve, accepted):
    tls = await ServingTls.open(CERTIFICATE, settings_for(configure(text), Launch()).tls)
    client = ssl.create_default_context(cadata=tls.authority.decode())
    client.maximum_version = ssl.TLSVersion[version]
    client.set_ciphers(cipher)
    if curve:
        client.set_ecdh_curve(curve)
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", ssl=tls.context) as server:
        with nullcontext() if accepted else pytest.raises((ssl.SSLError, ConnectionResetError)):
            _, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=client)
            writer.close()


def test_each_gate_has_one_meaning_and_is_in_the_manual():
    names = [*gates.HONOURED, *gates.FIXED, *gates.WITHOUT_MEANING]
    assert len(names) == len(set(names))
    assert set(names) <= set(
        re.findall(r"\w+", (Path(__file__).parents[2] / "docs/kueue-compatibility.md").read_text())
    )


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    document = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "batch"}
    path = tmp_path / "config.yaml"
    path.write_text(f"---\n{yaml.safe_dump(document)}---\n", encoding="utf-8-sig", newline="\r\n")
    assert load(path).namespace == "batch"
