"""What the local cluster remembers between runs, besides the data in etcd."""

from pathlib import Path

import msgspec

from trimtab.kube.errors import UsageError
from trimtab.runtime.files import write_private

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class State(_Versioned):
    ports: dict[str, int] = {}
    """By the name of the process that listens, which makes this the list of the cluster's processes too."""
    queue_config: bytes | None = None
    kafka: bool = False


def read_state(directory: Path) -> State:
    file = directory / "state.json"
    try:
        content = file.read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).version) == VERSION:
            return msgspec.json.decode(content, type=State)
    except FileNotFoundError:
        return State(VERSION)
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} is damaged ({error}); run `trimtab down` and delete that file") from None
    raise UsageError(
        f"{file} has version {version}, and this trimtab reads version {VERSION}; "
        f"use the trimtab that wrote it, or run `trimtab down` and delete {directory}"
    )


def write_state(directory: Path, state: State) -> None:
    write_private(directory / "state.json", msgspec.json.format(msgspec.json.encode(state)))
