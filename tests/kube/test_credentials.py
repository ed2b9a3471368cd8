import asyncio
import base64
import json
import os
import ssl
import sys
import traceback

import pytest

from trimtab.kube import credentials as credentials_module, exec_plugin, kubeconfig
from trimtab.kube.credentials import CredentialsError, load_credentials
from trimtab.kube.errors import UsageError
from trimtab.kube.yaml import dump_documents
from trimtab.runtime.certificates import Authority

SERVER = "https://api.example:6443"
SECRET = "s3cret-value"
V1 = "client.authentication.k8s.io/v1"

PLUGIN = """
import datetime, json, os, pathlib, sys
runs = pathlib.Path(os.environ["RUNS"])
with runs.open("a") as file:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=file)
status = {"token": f"token-{len(runs.read_text().splitlines())}"} | json.loads(sys.argv[1])
if seconds := status.pop("lasts", None):
    status["expirationTimestamp"] = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(0, seconds)).isoformat()
version = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["apiVersion"]
print(json.dumps({"apiVersion": status.pop("version", version), "kind": "ExecCredential", "status": status}))
sys.exit(status.get("exit", 0))
"""


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("KUBE", "POD_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
def write(tmp_path):
    def write(user=None, cluster=None, *, file="config", name="main", current=True):
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        config = {
            "current-context": name if current else "",
            "clusters": [{"name": name, "cluster": {"server": SERVER} | (cluster or {})}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
        }
        path.write_text(dump_documents([config]))
        return path

    return write


@pytest.fixture
def plugin(tmp_path):
    def plugin(status=None, **settings):
        return {
            "exec": {
                "apiVersion": V1,
                "command": sys.executable,
                "args": ["-S", "-c", PLUGIN, json.dumps(status or {})],
                "env": [{"name": "RUNS", "value": str(tmp_path / "runs")}],
                "interactiveMode": "Never",
            }
            | settings
        }

    plugin.runs = lambda: [json.loads(line) for line in (tmp_path / "runs").read_text().splitlines()]
    return plugin


def inline(data):
    return base64.b64encode(data).decode()


async def authorization(credentials):
    return (await credentials.current()).headers.get("Authorization")


async def test_the_first_file_to_define_a_name_or_the_current_context_wins(write, monkeypatch, tmp_path):
    files = [
        tmp_path / "absent",
        write({"token": "first"}, file="a", name="shared", current=False),
        write({"token": "second"}, file="b", name="shared"),
        write({"token": "third"}, file="c", name="other"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", *map(str, files)]))
    assert await authorization(load_credentials()) == "Bearer first"
    assert await authorization(load_credentials(context="other")) == "Bearer third"
    assert await authorization(load_credentials(files[2])) == "Bearer second"


def test_the_home_folder_is_the_default(write):
    write(file=".kube/config")
    credentials = load_credentials()
    assert (credentials.server, credentials.namespace, credentials.in_cluster) == (SERVER, "main", False)


async def test_a_pod_uses_its_service_account(monkeypatch):
    kubeconfig.SERVICE_ACCOUNT.mkdir()
    for name, content in ("token", b"pod"), ("namespace", b"ops\n"), ("ca.crt", Authority.create("ca").certificate):
        (kubeconfig.SERVICE_ACCOUNT / name).write_bytes(content)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "2001:db8::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    credentials = load_credentials()
    assert (credentials.server, credentials.namespace) == ("https://[2001:db8::1]:443", "ops")
    assert credentials.in_cluster
    assert await authorization(credentials) == "Bearer pod"
    with pytest.raises(UsageError, match="no kubeconfig"):
        load_credentials(context="production")


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        (None, None),
        ({"token": "abc\n"}, "Bearer abc"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "jwt"}}}, "Bearer jwt"),
        ({"token": "abc", "exec": {"apiVersion": V1, "command": "never-run", "env": None}}, "Bearer abc"),
    ],
)
async def test_ways_to_authenticate(write, user, expected):
    assert await authorization(load_credentials(write(user))) == expected


async def test_nothing_secret_goes_over_plain_http(write):
    identity = await load_credentials(write({"token": SECRET}, {"server": "http://api.example/"})).current()
    assert (identity.headers, identity.ssl) == ({}, None)


async def test_impersonation(write):
    user = {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.example/y": ["z"]}}
    identity = await load_credentials(write(user)).current()
    assert identity.headers == {"Impersonate-User": "ann", "Impersonate-Uid": "7"}
    assert identity.repeated_headers == (
        ("Impersonate-Group", "a"),
        ("Impersonate-Group", "b"),
        ("Impersonate-Extra-x.example%2Fy", "z"),
    )


async def test_verification_is_on_unless_it_is_turned_off(write):
    checked = await load_credentials(write()).current()
    unchecked = await load_credentials(write(None, {"insecure-skip-tls-verify": True})).current()
    assert (checked.ssl.verify_mode, checked.ssl.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert unchecked.ssl.verify_mode == ssl.CERT_NONE


async def test_a_token_file_is_found_beside_its_kubeconfig_and_reread_after_a_401(write, tmp_path):
    path = write({"tokenFile": "token"}, file="folder/config")
    (tmp_path / "folder/token").write_bytes(b"\xef\xbb\xbfold\r\n")
    credentials = load_credentials(path)
    old = await credentials.current()
    (tmp_path / "folder/token").write_text("new")
    assert await credentials.current() is old
    credentials.reject(old)
    new = await credentials.current()
    assert (old.headers["Authorization"], new.headers["Authorization"]) == ("Bearer old", "Bearer new")
    assert new.ssl is old.ssl


async def test_files_are_reread_in_time_and_a_half_written_one_is_passed_over(write, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials_module, "REREAD_INTERVAL", 0)
    monkeypatch.setattr(credentials_module, "RETRY_INTERVAL", 0)
    authority = tmp_path / "ca.crt"
    authority.write_bytes(Authority.create("old").certificate)
    credentials = load_credentials(write(None, {"certificate-authority": "ca.crt"}))
    old = await credentials.current()
    assert await credentials.current() is old
    authority.write_bytes(b"-----BEGIN")
    assert await credentials.current() is old
    authority.write_bytes(Authority.create("new").certificate)
    assert (await credentials.current()).ssl.get_ca_certs()[0]["subject"] == ((("commonName", "new"),),)


async def test_a_rewritten_kubeconfig_counts_only_while_it_names_the_same_server(write):
    credentials = load_credentials(write({"token": "old"}))
    write({"token": "new"})
    credentials.reject(await credentials.current())
    assert await authorization(credentials) == "Bearer new"
    write({"token": "for another"}, {"server": "https://other.example"})
    credentials.reject(await credentials.current())
    assert await authorization(credentials) == "Bearer new"


@pytest.mark.parametrize("version", [V1, V1 + "beta1"])
async def test_a_plugin_is_told_about_the_cluster(write, plugin, version):
    cluster = {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]}
    credentials = load_credentials(write(plugin(apiVersion=version, provideClusterInfo=True), cluster))
    assert await authorization(credentials) == "Bearer token-1"
    spec = {"interactive": False, "cluster": {"server": SERVER, "config": {"audience": "a"}}}
    assert plugin.runs() == [{"apiVersion": version, "kind": "ExecCredential", "spec": spec}]


async def test_a_plugin_runs_once_per_expiry_however_many_ask(write, plugin):
    credentials = load_credentials(write(plugin({"lasts": 0.5})))
    seen = set()
    while "Bearer token-3" not in seen:
        seen.update(await asyncio.gather(*(authorization(credentials) for _ in range(50))))
        await asyncio.sleep(0.01)
    assert len(seen) == len(plugin.runs()) == 3


async def test_a_plugin_without_an_expiry_runs_again_only_after_a_401(write, plugin, monkeypatch):
    monkeypatch.setattr(credentials_module, "REREAD_INTERVAL", 1e-6)
    credentials = load_credentials(write(plugin()))
    old = await credentials.current()
    assert await credentials.current() is old
    for _ in range(3):
        credentials.reject(old)
        assert await authorization(credentials) == "Bearer token-2"


async def test_a_run_of_401s_is_not_a_run_of_plugins(write, plugin, monkeypatch):
    monkeypatch.setattr(credentials_module, "RETRY_INTERVAL", 600)
    credentials = load_credentials(write(plugin({"token": "always the same"})))
    for _ in range(10):
        credentials.reject(await credentials.current())
    assert len(plugin.runs()) == 2


async def test_a_caller_that_gives_up_does_not_end_the_login(write, plugin):
    credentials = load_credentials(write(plugin()))
    impatient, patient = (asyncio.create_task(authorization(credentials)) for _ in range(2))
    await asyncio.sleep(0)
    impatient.cancel()
    assert await patient == "Bearer token-1"


async def test_a_new_certificate_from_a_plugin_gives_a_new_tls_context(write, plugin):
    def issuing():
        pair = Authority.create("ca").issue_client("ann")
        return plugin(
            {"token": "", "clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()}
        )

    credentials = load_credentials(write(issuing()))
    old = await credentials.current()
    write(issuing())
    credentials.reject(old)
    assert (await credentials.current()).ssl is not old.ssl


@pytest.mark.parametrize(
    ("status", "settings", "message"),
    [
        ({"token": SECRET, "exit": 3}, {}, "exit code 3"),
        ({"token": SECRET, "version": V1 + "beta1"}, {}, "but the kubeconfig asks for"),
        ({"token": ""}, {}, "neither a token nor"),
        ({"token": f"{SECRET}\r\nX: y"}, {}, "line break"),
        ({"clientCertificateData": SECRET}, {}, "without its key"),
        ({}, {"args": ["-c", f"print('{SECRET}')"]}, "did not print an ExecCredential"),
        ({}, {"args": ["-c", "print('x' * 2**21)"]}, "more than 1 MiB"),
        ({}, {"command": "./absent", "installHint": "Install\nit"}, "No such file.*Install it"),
    ],
)
async def test_a_faulty_plugin_is_explained(write, plugin, status, settings, message):
    with pytest.raises(CredentialsError, match=message) as caught:
        await load_credentials(write(plugin(status, **settings))).current()
    assert SECRET not in "".join(traceback.format_exception(caught.value))


async def test_a_plugin_that_hangs_is_ended_and_tried_again(write, plugin, monkeypatch):
    monkeypatch.setattr(credentials_module, "RETRY_INTERVAL", 0)
    credentials = load_credentials(write(plugin(args=["-c", "import time; time.sleep(600)"])))
    with monkeypatch.context() as patch, pytest.raises(CredentialsError, match="did not finish"):
        patch.setattr(exec_plugin, "TIMEOUT", 0.2)
        await credentials.current()
    write(plugin())
    assert await authorization(credentials) == "Bearer token-1"


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({"token": [SECRET]}, {}, r"user 'main'.*token"),
        ({"token": f"{SECRET}\nX: y"}, {}, "line break"),
        ({"token": SECRET, "password": SECRET}, {}, "both a token and a password"),
        ({"tokenFile": SECRET}, {}, "file that tokenFile names"),
        ({"client-certificate-data": f"{SECRET}!"}, {}, "not base64"),
        ({"client-certificate-data": inline(b"a")}, {}, "without its key"),
        ({"client-certificate-data": inline(b"a"), "client-key-data": inline(b"b")}, {}, "PEM pair"),
        ({"client-key": "a", "client-key-data": SECRET}, {}, "both client-key and client-key-data"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": SECRET}}}, {}, "exec plugin instead"),
        ({"as-groups": ["a"]}, {}, "no `as`"),
        ({"exec": {"apiVersion": V1 + "alpha1", "command": "a"}}, {}, "v1alpha1"),
        ({}, {"certificate-authority-data": inline(b"a")}, "not a PEM certificate"),
        ({}, {"certificate-authority-data": inline(b"a"), "insecure-skip-tls-verify": True}, "both a certificate"),
        ({}, {"server": f"https://ann:{SECRET}@api.example"}, "user name in its URL"),
        ({}, {"server": "https://api.example:port"}, "valid port"),
        ({}, {"proxy-url": f"socks5://ann:{SECRET}@proxy.example"}, "socks5"),
    ],
)
def test_a_faulty_kubeconfig_is_explained_without_its_secrets(write, user, cluster, message):
    with pytest.raises(UsageError, match=message) as caught:
        load_credentials(write(user, cluster))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_what_is_missing_is_named(write, tmp_path):
    with pytest.raises(UsageError, match=r"no kubeconfig at .*\.kube/config"):
        load_credentials()
    with pytest.raises(UsageError, match=r"cannot read .*absent"):
        load_credentials(tmp_path / "absent")
    with pytest.raises(UsageError, match=r"no context 'mian'.*found: 'main'"):
        load_credentials(write(), "mian")
    with pytest.raises(UsageError, match="no current-context"):
        load_credentials(write(current=False))


async def test_no_repr_shows_a_secret(write):
    credentials = load_credentials(write({"token": SECRET}, {"proxy-url": f"http://ann:{SECRET}@proxy.example"}))
    access = kubeconfig.find_access(write({"token": SECRET}), None)
    assert SECRET not in repr([credentials, await credentials.current(), access])


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        (SERVER, "", True),
        (SERVER, "*", False),
        (SERVER, "other, EXAMPLE", False),
        (SERVER, ".example", False),
        (SERVER, "*.example", False),
        (SERVER, ".api.example", True),
        (SERVER, "pi.example", True),
        (SERVER, "api.example:6443", False),
        (SERVER, "api.example:443", True),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://192.0.2.7", "198.51.100.0/24", True),
        ("https://[2001:db8::1]", "[2001:db8::1]:443", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://localhost", "", False),
        ("http://api.example", "", False),
    ],
)
def test_the_proxy_comes_from_the_environment(write, monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    expected = "http://proxy.example:3128" if proxied else None
    assert load_credentials(write(None, {"server": server})).proxy == expected


def test_a_configured_proxy_is_always_used(write, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    assert load_credentials(write(None, {"proxy-url": "http://proxy.example"})).proxy == "http://proxy.example"
