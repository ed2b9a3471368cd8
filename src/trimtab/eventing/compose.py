"""Events from what a user types or keeps in a file."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec

from trimtab import UsageError
from trimtab.eventing.envelope import Envelope, MalformedEvent, read_document
from trimtab.kube.model import encode
from trimtab.kube.yaml import MAX_BYTES, load_documents


def compose(attributes: Mapping[str, str], data: bytes) -> Envelope:
    """An event with a new id unless one is given. Data counts as JSON or as text where it is, unless told otherwise."""
    defaults = {"specversion": "1.0", "id": str(uuid.uuid4()), "source": "trimtab"}
    if data:
        defaults["datacontenttype"] = _content_type(data)
    event = _checked(defaults | dict(attributes), "the event")
    event.data = data
    return event


def read_events(path: Path) -> list[Envelope]:
    """Events in the JSON format, as JSON or YAML: one, a list, or several documents or lines."""
    content = read_file(path)
    try:
        documents = _json_documents(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        documents = _yaml_documents(content, str(path))
    if not documents:
        raise UsageError(f"{path} holds no event")
    return [_checked(document, f"{path}, event {number}") for number, document in enumerate(documents, 1)]


def read_file(path: Path) -> bytes:
    """`-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 2**20} MiB")
    return content


def _json_documents(content: bytes) -> list[Any]:
    """Only the layout is taken out. Read as values, the numbers in an event's data would lose digits."""
    values = msgspec.json.Decoder(msgspec.Raw).decode_lines(content.decode("utf-8-sig"))
    compact = (msgspec.json.format(value, indent=-1) for value in values)
    return [
        each
        for text in compact
        for each in (msgspec.json.decode(text, type=list[msgspec.Raw]) if text[:1] == b"[" else [msgspec.Raw(text)])
    ]


def _yaml_documents(content: bytes, source: str) -> list[Any]:
    loaded = load_documents(content, source)
    documents = [each for found in loaded for each in (found if isinstance(found, list) else [found])]
    for document in documents:
        if isinstance(document, dict) and document.get("specversion") in (1.0, 0.3):  # without quotes
            document["specversion"] = f"{document['specversion']:.1f}"
    return documents


def _checked(document: object, place: str) -> Envelope:
    try:
        return read_document(encode(document))
    except (MalformedEvent, UnicodeEncodeError) as error:
        raise UsageError(f"{place}: {error}") from None


def _content_type(data: bytes) -> str:
    try:
        msgspec.json.decode(data.decode(), type=msgspec.Raw)
    except UnicodeDecodeError:
        return "application/octet-stream"
    except (msgspec.DecodeError, RecursionError):
        return "text/plain; charset=utf-8"
    return "application/json"
