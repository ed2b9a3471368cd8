"""CloudEvents over HTTP, in binary and structured mode. Data stays opaque bytes."""

from __future__ import annotations

import base64
import binascii
import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

import msgspec

STRUCTURED = "application/cloudevents+json"
MAX_ATTRIBUTE_BYTES = 65536

_FORWARDED = re.compile(r"x-request-id|retry-after|traceparent|tracestate|baggage|knative-.*|x-b3-.*")
_NAME = re.compile(r"(?!data$)[a-z0-9]+")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[Tt]\d\d:\d\d):([0-5]\d|60)(\.\d+)?([Zz]|[+-][0-2]\d:[0-5]\d)", re.ASCII)
_UNFIT_FOR_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_UNESCAPED = "".join(character for character in map(chr, range(0x21, 0x7F)) if character not in '"%')
_REQUIRED = ("specversion", "id", "source", "type")
_STRINGS = (*_REQUIRED, "subject", "time", "dataschema", "datacontenttype")

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_scalar = msgspec.json.Decoder(str | int | float | bool | None).decode
_any_json = msgspec.json.Decoder(msgspec.Raw).decode


class MalformedEvent(ValueError):
    """A message is not a valid CloudEvent. The text names the fault and quotes no value."""


class Envelope(msgspec.Struct, array_like=True, gc=False):
    """One event. The log stores these fields in this order, so a change to them needs a new log version."""

    attributes: dict[str, str]
    """Decoded, as filters see them."""
    headers: dict[str, str]
    """For binary mode, with the tracing headers that travel along. Values stay as the producer spelt them,
    because some SDKs neither apply nor undo percent-encoding."""
    data: bytes
    unquoted: tuple[str, ...] = ()
    """The attributes that came as JSON numbers or booleans."""
    hops: int = 0
    """How many more times a Broker will take this event or a reply to it."""

    def set(self, name: str, value: str, escaped: str | None = None) -> None:
        """`escaped` saves the work of percent-encoding the value."""
        self.attributes[name] = value
        if name == "datacontenttype":
            self.headers["content-type"] = value
        else:
            self.headers[f"ce-{name}"] = escaped or quote(value, safe=_UNESCAPED)
        if name in self.unquoted:
            self.unquoted = tuple(other for other in self.unquoted if other != name)

    def pop(self, name: str) -> str | None:
        self.headers.pop(f"ce-{name}", None)
        return self.attributes.pop(name, None)

    def extended(self, **extensions: str) -> Envelope:
        copy = Envelope(dict(self.attributes), dict(self.headers), self.data, self.unquoted, self.hops)
        for name, value in extensions.items():
            copy.set(name, value)
        return copy

    def document(self) -> bytes:
        """The JSON format."""
        members: dict[str, Any] = {
            name: msgspec.Raw(value) if name in self.unquoted else value for name, value in self.attributes.items()
        }
        return msgspec.json.encode(members | self._data_member() if self.data else members)

    def structured(self) -> tuple[dict[str, str], bytes]:
        headers = {name: value for name, value in self.headers.items() if not name.startswith("ce-")}
        return headers | {"content-type": STRUCTURED}, self.document()

    def _data_member(self) -> dict[str, Any]:
        media = _media_type(self.attributes.get("datacontenttype", ""))
        older = self.attributes["specversion"] == "0.3"
        if not (older and "datacontentencoding" in self.attributes):
            with suppress(UnicodeDecodeError, msgspec.DecodeError, RecursionError):
                text = self.data.decode()
                if _is_json(media):
                    return {"data": _any_json(text)}
                if media.startswith("text/") or media.endswith("xml"):
                    return {"data": text}
        encoded = base64.b64encode(self.data).decode()
        return {"datacontentencoding": "base64", "data": encoded} if older else {"data_base64": encoded}


def read_event(headers: Iterable[tuple[str, str]], body: bytes) -> Envelope:
    """From an HTTP request or response in either mode. Raises MalformedEvent."""
    attributes: dict[str, str] = {}
    kept: dict[str, str] = {}
    for spelling, value in headers:
        if role := _role(spelling):
            header, name = role
            if not (value.isascii() and value.isprintable()) and _UNFIT_FOR_HEADER.search(value):
                raise MalformedEvent(f"the header {header} is not UTF-8 text")
            kept[header] = value
            if name:
                attributes[name] = _decoded(value) if "%" in value or '"' in value else value
    media = kept.get("content-type")
    if media and _names_a_format(media):
        if _media_type(media) != STRUCTURED:
            raise MalformedEvent("batches, and event formats other than JSON, are not accepted")
        return read_document(body, {header: value for header, value in kept.items() if _FORWARDED.fullmatch(header)})
    if media:
        attributes["datacontenttype"] = media
    _check(attributes)
    return Envelope(attributes, kept, body)


def read_document(document: bytes, forwarded: dict[str, str] | None = None) -> Envelope:
    """From the JSON format. Raises MalformedEvent."""
    try:
        members = _members(document.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise MalformedEvent("the event is not a JSON object") from None
    has_data = "data" in members
    data, encoded = (_present(members.pop(name, None)) for name in ("data", "data_base64"))
    if sum(len(name) + len(raw) for name, raw in members.items()) > MAX_ATTRIBUTE_BYTES:
        raise MalformedEvent(f"the attributes of an event have at most {MAX_ATTRIBUTE_BYTES} bytes")
    event = Envelope({}, forwarded or {}, b"")
    for name, raw in members.items():
        _read_attribute(event, _attribute_name(name.lower()), raw)
    _check(event.attributes)
    if event.attributes["specversion"] == "0.3" and event.pop("datacontentencoding") == "base64":
        data, encoded = None, data
    if data and encoded:
        raise MalformedEvent("the event has both data and data_base64")
    if data and "datacontenttype" not in event.attributes:
        event.set("datacontenttype", "application/json")
    is_json = _is_json(_media_type(event.attributes.get("datacontenttype", "")))
    try:
        if encoded:
            event.data = base64.b64decode(msgspec.json.decode(encoded, type=str), validate=True)
        elif data and data.startswith(b'"') and not is_json:
            event.data = msgspec.json.decode(data, type=str).encode()
        elif data:
            event.data = data
        elif has_data and is_json:
            event.data = b"null"
    except (msgspec.DecodeError, binascii.Error, ValueError):
        raise MalformedEvent("the data is not valid base64" if encoded else "the data is not UTF-8 text") from None
    return event


def _present(raw: msgspec.Raw | None) -> bytes | None:
    return None if raw is None or (text := bytes(raw)) == b"null" else text


def _read_attribute(event: Envelope, name: str, raw: msgspec.Raw) -> None:
    try:
        value = _scalar(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise MalformedEvent(f"the attribute {name} is not a string, a number or a boolean") from None
    if isinstance(value, str) and name == "datacontenttype":
        _read_content_type(event, value.strip(" \t"))
    elif isinstance(value, str):
        event.set(name, value)
    elif value is not None:
        if name in _STRINGS:
            raise MalformedEvent(f"the attribute {name} is not a string")
        event.set(name, bytes(raw).decode())
        event.unquoted += (name,)


def _read_content_type(event: Envelope, media: str) -> None:
    """It becomes the Content-Type of a delivery, and must mean the same there."""
    if _UNFIT_FOR_HEADER.search(media):
        raise MalformedEvent("the attribute datacontenttype has a control character")
    if _names_a_format(media):
        raise MalformedEvent("datacontenttype names an event format, so a subscriber would take the data for the event")
    if media:
        event.set("datacontenttype", media)


@lru_cache(maxsize=1024)
def _role(spelling: str) -> tuple[str, str | None] | None:
    """The header in lower case and the attribute that it carries, or None if the header does not travel on."""
    header = spelling.lower()
    if header.startswith("ce-") and header != "ce-datacontenttype":
        return header, _attribute_name(header[3:])
    return (header, None) if header == "content-type" or _FORWARDED.fullmatch(header) else None


def _attribute_name(name: str) -> str:
    if len(name) > 255 or not _NAME.fullmatch(name):
        raise MalformedEvent(f"{name!r:.60} is not an attribute name, which has only letters and digits")
    return name


def _decoded(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] == '"':
        value = re.sub(r"\\(.)", r"\1", value[1:-1])
    try:
        return unquote(value, errors="strict")
    except UnicodeDecodeError:
        return value  # from an SDK that does not encode, so the % means itself


def _check(attributes: dict[str, str]) -> None:
    for name in _REQUIRED:
        if not attributes.get(name):
            raise MalformedEvent(f"the event has no {name}")
    if attributes["specversion"] not in ("1.0", "0.3"):
        raise MalformedEvent("specversion is neither 1.0 nor 0.3")
    if (time := attributes.get("time")) and not _is_timestamp(time):
        raise MalformedEvent("time is not an RFC 3339 timestamp, such as 2024-05-06T07:08:09+02:00")


def _is_timestamp(text: str) -> bool:
    try:  # only to the minute, as `datetime` knows no leap second
        return bool((found := _TIME.fullmatch(text)) and datetime.fromisoformat(found[1]))
    except ValueError:
        return False


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _names_a_format(content_type: str) -> bool:
    return content_type[:23].lower() == "application/cloudevents"


def _is_json(media: str) -> bool:
    return media.endswith(("/json", "+json"))
