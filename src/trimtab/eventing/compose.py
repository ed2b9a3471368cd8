"""Events from what a user types or keeps in a file."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from pathlib import Path

import msgspec

from trimtab import UsageError
from trimtab.eventing.envelope import Envelope, MalformedEvent, read_document
from trimtab.kube.model import encode
from trimtab.kube.yaml import read_documents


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
    documents = [each for found in read_documents(path) for each in (found if isinstance(found, list) else [found])]
    if not documents:
        raise UsageError(f"{path} holds no event")
    for document in documents:
        if isinstance(document, dict) and document.get("specversion") in (1.0, 0.3):  # YAML without quotes
            document["specversion"] = f"{document['specversion']:.1f}"
    return [_checked(document, f"{path}, event {number}") for number, document in enumerate(documents, 1)]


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
