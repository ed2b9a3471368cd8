"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
import hashlib
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.kube.errors import UsageError
from trimtab.local.locks import locked
from trimtab.local.progress import say
from trimtab.runtime.files import cache_home


def install(name: str, packages: Sequence[str]) -> Path:
    """The prefix of an environment that holds `packages`, such as `etcd=3.4`. Progress goes to stderr."""
    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:8]
    prefix = cache_home() / f"{name}-{digest}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    with locked(cache_home() / "install.lock", "Waiting for another download to finish"):
        if not complete.exists():
            say(f"Installing {', '.join(packages)} from conda-forge into {prefix}")
            # Packages have their prefix written into them, so they cannot be built aside and renamed.
            shutil.rmtree(prefix, ignore_errors=True)
            # The caller's thread may have an event loop of its own.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _download(packages, prefix)).result()
            complete.touch()
    return prefix


async def _download(packages: Sequence[str], prefix: Path) -> None:
    import rattler

    downloads = cache_home() / "conda"
    try:
        gateway = rattler.Gateway(cache_dir=downloads / "index", show_progress=True)
        records = await rattler.solve(
            ["conda-forge"], packages, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        say(f"Fetching {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
        await rattler.install(records, prefix, cache_dir=downloads / "packages")
    except Exception as error:  # rattler's errors share no narrower base
        raise UsageError(f"could not install {', '.join(packages)} from conda-forge: {error}") from error
