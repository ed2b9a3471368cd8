from concurrent.futures import ThreadPoolExecutor

import pytest

from trimtab import UsageError
from trimtab.local import binaries, conda


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "etcd").touch(0o755)
    return tmp_path


def test_given_assets_are_used_and_what_they_lack_is_named(monkeypatch, folder):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(folder))
    assert binaries.find_binaries(["etcd"]) == {"etcd": folder / "etcd"}
    with pytest.raises(UsageError, match="no kube-apiserver, kubectl in KUBEBUILDER_ASSETS"):
        binaries.find_binaries(["etcd", "kube-apiserver", "kubectl"])


def test_other_platforms_look_on_the_path(monkeypatch, folder):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(UsageError, match="no kubectl on PATH"):
        binaries.find_binaries(["etcd", "kubectl"])


def test_an_interrupted_install_is_redone_once_however_many_ask(monkeypatch, tmp_path):
    downloads = []

    async def download(packages, prefix):
        downloads.append(prefix)
        prefix.mkdir()
        (prefix / f"attempt-{len(downloads)}").touch()
        if len(downloads) == 1:
            raise ConnectionResetError

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(conda, "_download", download)
    with pytest.raises(ConnectionResetError):
        conda.install("tool", ["tool=1"])
    with ThreadPoolExecutor(4) as pool:
        [prefix] = set(pool.map(lambda _: conda.install("tool", ["tool=1"]), range(4)))
    assert [file.name for file in prefix.glob("attempt-*")] == ["attempt-2"]
    assert len(downloads) == 2
