"""What must hold for any input to each parser. A target returns whether the input was accepted, or raises."""

import decimal
import json
import math
import re

import msgspec

from trimtab import LabelSelector, Quantity, UsageError, confined_credentials
from trimtab.eventing.api.periods import period_seconds
from trimtab.eventing.envelope import STRUCTURED, Envelope, MalformedEvent, read_event
from trimtab.eventing.routing.filters import FilterError, compile_filter
from trimtab.eventing.routing.index import FilterIndex
from trimtab.kube.durations import parse_duration
from trimtab.kube.model import convert, encode
from trimtab.kube.yaml import dump_documents, load_documents

_HEADER = re.compile(r"([-!#$%&'*+.^_`|~0-9A-Za-z]+):[ \t]*(.*?)[ \t]*")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "ns": 1e-9}
_WORD = re.compile(r"[a-z0-9]+")
_QUOTED = re.compile(r"""['"](.*?)['"]""")


def _read(error, parse, *arguments):
    """None if the parser refuses, with its declared error and with a message that can be sent on."""
    try:
        return parse(*arguments)
    except error as refusal:
        assert not isinstance(refusal, UnicodeError) and str(refusal).encode() and len(str(refusal)) < 1000
        return None


def _text(data):
    return data.decode(errors="replace")


def quantity(data):
    if (value := _read(ValueError, Quantity, _text(data))) is None:
        return False
    assert Quantity(str(value)) == value == convert(value, Quantity)
    assert math.isfinite(float(value)) and not value - value
    assert 0 <= abs(value.milli) * 10**6 - abs(value.nano) < 10**6
    if re.fullmatch(rb"[-+.0-9]+([eE][-+0-9]+)?", data):
        exact = decimal.Decimal(_text(data)).scaleb(9, decimal.Context(prec=2000))
        assert value.nano == exact.to_integral_value(decimal.ROUND_UP)
    return True


def selector(data):
    if (parsed := _read(ValueError, LabelSelector.parse, _text(data))) is None:
        return False
    again = LabelSelector.parse(str(parsed))
    assert str(again) == str(parsed) and convert(parsed, LabelSelector) == parsed
    for term in parsed.requirements():
        for labels in ({}, *({term.key: value} for value in ("other", *term.values))):
            assert again.matches(labels) == parsed.matches(labels)
    return True


def duration(data):
    if (length := _read(ValueError, parse_duration, _text(data))) is None:
        return False
    terms = re.findall(r"([0-9.]+)([^0-9.]+)", _text(data))
    seconds = sum(float(number) * _SECONDS.get(unit, 1e-6) for number, unit in terms)
    assert math.isclose(length.total_seconds(), -seconds if data.startswith(b"-") else seconds, abs_tol=2e-6)
    return True


def period(data):
    if (seconds := _read(ValueError, period_seconds, _text(data))) is None:
        return False
    assert 0 <= seconds < math.inf and bool(seconds) == bool(re.search(rb"[1-9]", data))
    return True


def cesql(data):
    """Events are made of the expression's own words, so that some match. The index must find just those."""
    text = _text(data)
    if (compiled := _read(FilterError, compile_filter, {}, [{"cesql": text}])) is None:
        return False
    index, names = FilterIndex([(compiled, True)]), _WORD.findall(text.lower())
    values = ["", "1", "TRUE", "-2147483648", *(each.replace("%", "") for each in _QUOTED.findall(text)[:4])]
    for event in ({}, *(dict.fromkeys(names, value) for value in values)):
        assert compiled.matches(event) == bool(index.match(event)) == (compiled.rejection(event) is None)
    return True


def binary_event(data):
    """Header lines, an empty line and a body. Names are tokens, as an HTTP parser has seen to."""
    head, _, body = data.partition(b"\n\n")
    lines = map(_HEADER.fullmatch, head.decode(errors="surrogateescape").split("\n"))
    return _travels(_read(MalformedEvent, read_event, [line.groups() for line in lines if line], body))


def structured_event(data):
    return _travels(_read(MalformedEvent, read_event, [("Content-Type", STRUCTURED)], data))


def _travels(event):
    """Through the log, and on to a subscriber in either mode."""
    if event is None:
        return False
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(event), type=Envelope) == event
    for headers, body in ((event.headers, event.data), event.structured()):
        lines = "\r\n".join(map(": ".join, headers.items())).encode().decode().split("\r\n")
        assert len(lines) == len(headers) and not re.search(r"[\0\r\n]", "".join(lines))
        arrived = read_event([_HEADER.fullmatch(line).groups() for line in lines], body)
        # In 0.3 that attribute tells how one message spells the data.
        assert arrived.attributes | {"datacontentencoding": ""} == event.attributes | {"datacontentencoding": ""}
        assert arrived.data == event.data or json.loads(arrived.data) == json.loads(event.data)
    json.loads(event.document().decode(), parse_int=str)
    return True


def yaml(data):
    if (documents := _read(UsageError, load_documents, data, "input")) is None:
        return False
    assert json.loads(encode(documents)) == documents
    assert load_documents(dump_documents(documents), "dumped") == documents
    return True


def kubeconfig(data):
    """As MultiKueue reads one from a Secret: no file is opened, no program run and no connection made."""
    if (credentials := _read(UsageError, confined_credentials, data)) is None:
        return False
    assert credentials.server.startswith("https://") and "@" not in credentials.server.split("/")[2]
    return True


TARGETS = {
    target.__name__: target
    for target in (quantity, selector, duration, period, cesql, binary_event, structured_event, yaml, kubeconfig)
}
