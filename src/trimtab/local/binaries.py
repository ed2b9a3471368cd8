"""Finds, or installs, the programs of a control plane."""

import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from trimtab.kube.errors import UsageError
from trimtab.local import conda

KUBERNETES_VERSION = "1.34.3"
_PACKAGES = (f"kubernetes-server={KUBERNETES_VERSION}", f"kubernetes-client={KUBERNETES_VERSION}", "etcd=3.4")


def find_binaries(names: Sequence[str]) -> dict[str, Path]:
    """Takes them from `KUBEBUILDER_ASSETS` if that is set, else from conda-forge, else from `PATH`."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _find(names, assets, f"in KUBEBUILDER_ASSETS ({assets}); add what is missing, or unset the variable")
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        prefix = conda.install("kubernetes", _PACKAGES)
        return _find(names, str(prefix / "bin"), f"in {prefix}; delete that folder to have it installed again")
    return _find(
        names,
        os.environ.get("PATH", ""),
        "on PATH, and conda-forge has a whole control plane only for Linux on x86-64; "
        "install what is missing, or set KUBEBUILDER_ASSETS to a folder that holds it",
    )


def _find(names: Sequence[str], search_path: str, advice: str) -> dict[str, Path]:
    found = {name: Path(path).absolute() for name in names if (path := shutil.which(name, path=search_path))}
    if missing := [name for name in names if name not in found]:
        raise UsageError(f"found no {', '.join(missing)} {advice}")
    return found
