import json

import pytest
from hypothesis import given, strategies as st

from trimtab import UsageError
from trimtab.eventing.compose import compose, read_events
from trimtab.eventing.envelope import STRUCTURED, MalformedEvent, read_document, read_event

CORE = {"specversion": "1.0", "id": "1", "source": "/s", "type": "t"}
HEADERS = {f"Ce-{name}": value for name, value in CORE.items()}


def document(**members):
    return json.dumps(CORE | members).encode()


@given(
    st.dictionaries(st.sampled_from(["subject", "a", "b1"]), st.text()),
    st.sampled_from(["text/plain", "application/json", "image/png"]),
    st.binary(max_size=20) | st.text().map(str.encode) | st.just(b'{"a": 1.50}'),
)
def test_an_event_survives_both_modes(extensions, media, data):
    event = read_document(document(**extensions, datacontenttype=media))
    assert all(value.isascii() and value.isprintable() for value in event.headers.values())
    binary = read_event(event.headers.items(), data)
    headers, body = binary.structured()
    again = read_event(headers.items(), body)
    assert again.attributes == binary.attributes == CORE | extensions | {"datacontenttype": media}
    assert again.data == data or (media == "application/json" and json.loads(again.data) == json.loads(data))


def test_json_data_and_attribute_types_are_not_rewritten():
    event = read_document(b"\xef\xbb\xbf" + document(count=7, ok=True, gone=None)[:-1] + b', "data": {"n":  1.50}}')
    assert event.data == b'{"n":  1.50}'
    assert event.attributes == CORE | {"count": "7", "ok": "true", "datacontenttype": "application/json"}
    assert b'"count":7,"ok":true' in event.document()


@pytest.mark.parametrize(
    ("sent", "meant"),
    [("a%20b", "a b"), ("a b", "a b"), ("100%", "100%"), ("%FF", "%FF"), ('"a \\"b"', 'a "b'), ("é", "é")],
)
def test_a_header_is_decoded_for_filters_and_passed_on_as_it_came(sent, meant):
    event = read_event((HEADERS | {"Ce-Subject": sent}).items(), b"")
    assert (event.attributes["subject"], event.headers["ce-subject"]) == (meant, sent)


def test_version_0_3_keeps_its_own_way_with_binary_data():
    event = read_document(document(specversion="0.3", datacontentencoding="base64", data="AP8="))
    assert event.data == b"\x00\xff"
    assert read_document(event.document()).data == b"\x00\xff"


@pytest.mark.parametrize(
    ("headers", "body", "complaint"),
    [
        (HEADERS | {"Ce-specversion": "2.0"}, b"", "specversion"),
        (HEADERS | {"Ce-Time": "yesterday"}, b"", "RFC 3339"),
        (HEADERS | {"Ce-Time": "2024-13-01T00:00:00Z"}, b"", "RFC 3339"),
        (HEADERS | {"Ce-Time": "2024-02-30T00:00:00Z"}, b"", "RFC 3339"),
        (HEADERS | {"Ce-Time": "2024-01-01T25:00:00Z"}, b"", "RFC 3339"),
        (HEADERS | {"Ce-My-Ext": "x"}, b"", "not an attribute name"),
        (HEADERS | {"Ce-Data": "x"}, b"", "not an attribute name"),
        (HEADERS | {"X-Request-Id": "a\r\nX-Evil: 1"}, b"", "not UTF-8 text"),
        (HEADERS | {"Ce-Subject": "\udcff"}, b"", "not UTF-8 text"),
        ({"Content-Type": "application/cloudevents-batch+json"}, b"[]", "batches"),
        (None, b"[]", "not a JSON object"),
        (None, b'{"data":' + b"[" * 100000, "not a JSON object"),
        (None, document(id=1), "id is not a string"),
        (None, document(subject="\ud800"), "subject is not a string|not a JSON object"),
        (None, document(nested={}), "not a string, a number or a boolean"),
        (None, document(**{"a\r\nb": "x"}), "not an attribute name"),
        (None, document(datacontenttype="a\r\nX-Evil: 1"), "control character"),
        (None, document(data=1, data_base64="AA=="), "both"),
        (None, document(data_base64="*"), "base64"),
        (None, document(subject="x" * 70000), "at most 65536"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_malformed(headers, body, complaint):
    with pytest.raises(MalformedEvent, match=complaint):
        read_event((headers or {"Content-Type": STRUCTURED}).items(), body)


@given(st.integers(0, 110), st.binary(max_size=3))
def test_a_damaged_document_is_refused_or_can_be_sent_on(position, damage):
    whole = document(n=1, datacontenttype="text/plain", data="words")
    try:
        event = read_document(whole[:position] + damage + whole[position + 1 :])
    except MalformedEvent:
        return
    assert read_document(event.document()).attributes == event.attributes


@pytest.mark.parametrize(
    "content",
    [
        document() + b"\n" + document(),
        b"\xef\xbb\xbf[" + document() + b",\r\n" + document() + b"]\r\n",
        b"---\r\nspecversion: 1.0\r\nid: '1'\r\nsource: /s\r\ntype: t\r\n---\r\n" * 2,
    ],
)
def test_event_files_read_alike_however_they_are_saved(tmp_path, content):
    (file := tmp_path / "events").write_bytes(content)
    assert [event.attributes for event in read_events(file)] == [CORE, CORE]


@pytest.mark.parametrize(
    "time", ["2016-12-31T23:59:60Z", "2024-02-29t07:08:09.123456789z", "2024-05-06T07:08:09-07:00"]
)
def test_timestamps_of_rfc_3339_pass_unchanged(time):
    assert read_document(document(time=time)).attributes["time"] == time


@pytest.mark.parametrize("layout", [b"%s", b"[\r\n%s\r\n]", b"\xef\xbb\xbf%s\n"])
def test_the_data_in_a_json_file_keeps_its_digits(tmp_path, layout):
    data = rb'[1.50,1.0,0.12345678901234567890123,123456789012345678901234567890,"\ud83d\ude00"]'
    (file := tmp_path / "events").write_bytes(layout % (document()[:-1] + b',\n"data": %s}' % data))
    assert [event.data for event in read_events(file)] == [data]


def test_a_bad_event_in_a_file_is_named(tmp_path):
    (file := tmp_path / "events").write_bytes(document() + document(type=""))
    with pytest.raises(UsageError, match="event 2: the event has no type"):
        read_events(file)


@pytest.mark.parametrize(
    ("data", "media"), [(b"{}", "application/json"), (b"hi", "text/plain"), (b"\xff", "octet-stream")]
)
def test_typed_data_gets_a_fitting_content_type(data, media):
    assert media in compose({"type": "t"}, data).headers["content-type"]
