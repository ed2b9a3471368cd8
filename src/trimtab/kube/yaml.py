"""YAML and JSON files, read and written as kubectl does.

No stock loader agrees with kubectl on what a bare word means: to kubectl `y` is true, `0o17` and `1e3` are
numbers, and `12:30` and dates are text. So libyaml only parses, and the values are built here.
Errors give a line and never quote a value, because these files hold keys and passwords.
"""

from __future__ import annotations

import base64
import codecs
import copy
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml

from trimtab.kube.errors import UsageError
from trimtab.kube.model import Json, encode, plain

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_BYTES = 8 * 2**20
"""How much the aliases of one file may add to it, counting every value as at least `_VALUE_BYTES`."""

_VALUE_BYTES = 16
_SUFFIXES = (".yaml", ".yml", ".json")
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": bool, "int": int, "float": int | float, "null": type(None)}
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in (
        (True, "y yes true on"),
        (False, "n no false off"),
        (None, "~ null"),
        (math.inf, ".inf +.inf -.inf .nan"),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
    if spelling != ".Nan"
} | {"": None, ".NaN": math.inf}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_STRAY_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_NOT_SPACE = re.compile(r"\S")


def load_documents(data: bytes | str, source: str) -> list[Any]:
    """The documents that are not empty, as plain values. `source` names the input in errors."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{source} is larger than {MAX_BYTES // 2**20} MiB")
    # Files that were joined with `cat` have a byte-order mark at the start of each.
    text = decode_text(data, source).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    try:
        documents = _json_documents(text) or _YamlReader(text, source).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        tabbed = error.problem_mark and text[error.problem_mark.index :].startswith("\t")
        problem = "indent with spaces, not tabs" if tabbed else f"{error.problem}{context}"
        raise UsageError(f"{source}, line {line}: not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UsageError(f"{source}, line {line}: not valid YAML: {error.reason}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{source}: not valid YAML: the %-escapes of a tag are not UTF-8") from None
    return [document for document in documents if document is not None]


def read_documents(path: Path | str) -> list[Any]:
    """The documents of a file, or of standard input if the path is `-`."""
    if str(path) == "-":
        return load_documents(sys.stdin.buffer.read(MAX_BYTES + 1), _source(path))
    try:
        with Path(path).open("rb") as file:
            return load_documents(file.read(MAX_BYTES + 1), _source(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def read_manifests(path: Path | str) -> list[Json]:
    """The objects that `kubectl apply -f PATH` would send: of a file, `-`, or the files directly in a folder."""
    files = [path]
    if str(path) != "-" and Path(path).is_dir():
        files = [file for file in sorted(Path(path).iterdir()) if file.suffix in _SUFFIXES and file.is_file()]
        if not files:
            raise UsageError(f"the folder {path} has no file that ends in {', '.join(_SUFFIXES)}")
    return [
        manifest
        for file in files
        for number, document in enumerate(read_documents(file), 1)
        for manifest in _manifests(document, f"{_source(file)}, document {number}")
    ]


def dump_documents(values: Iterable[Any]) -> str:
    """YAML that kubectl, and other readers too, take for the same values. Models may be among them."""
    return yaml.dump_all(map(plain, values), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def _source(path: Path | str) -> str:
    return "standard input" if str(path) == "-" else str(path)


def decode_text(data: bytes | str, source: str) -> str:
    if isinstance(data, str):
        return data
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}, line {line}: the text is not {error.encoding}; save the file as UTF-8") from None


def _manifests(document: Any, place: str) -> Iterator[Json]:
    if not isinstance(document, dict):
        raise UsageError(f"{place}: expected an object with apiVersion and kind")
    for field in ("apiVersion", "kind"):
        if not (document.get(field) and isinstance(document[field], str)):
            raise UsageError(f"{place}: {field} is missing")
    items = document.get("items") or []
    if not (document["kind"].endswith("List") and "items" in document and isinstance(items, list)):
        yield document
        return
    # The server leaves the kind out of the items of a list such as a PodList.
    kind = document["kind"].removesuffix("List")
    implied = {"apiVersion": document["apiVersion"], "kind": kind} if kind else {}
    for number, item in enumerate(items, 1):
        yield from _manifests(implied | item if isinstance(item, dict) else item, f"{place}, item {number}")


def _json_documents(text: str) -> list[Any]:
    """One JSON object after another, or nothing if the text is anything else.

    A YAML parser takes neither such a stream nor escaped surrogate pairs. It does take faulty JSON far enough
    to name the line of the fault, so errors are left to it.
    """
    decoder = json.JSONDecoder(
        object_pairs_hook=_json_object, parse_int=_json_number, parse_float=_json_number, parse_constant=_json_number
    )
    documents, position = [], 0
    while start := _NOT_SPACE.search(text, position):
        if start[0] != "{":
            return []
        try:
            document, position = decoder.raw_decode(text, start.start())
            encode(document)  # refuses half a surrogate pair, which Python's reader lets through
        except (ValueError, RecursionError):
            return []
        if _deeper_than(MAX_DEPTH, document):
            return []
        documents.append(document)
    return documents


def _json_object(pairs: list[tuple[str, Any]]) -> Json:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _json_number(text: str) -> float:
    """The same as it would be in YAML."""
    if not isinstance(number := _bare_value(text), int | float):
        raise ValueError("the number is not finite")
    return number


def _deeper_than(levels: int, value: Any) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(levels - 1, item) for item in items)


def _bare_value(text: str) -> Any:
    """What a word without quotes means. Every number that JSON cannot hold comes out as infinity."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and _STRAY_UNDERSCORE.search(text)):
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl goes through JSON, which writes 1.0 and 1e3 as integers.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


class _YamlReader:
    """Builds values from the parser's events, and stops as soon as a limit is passed."""

    def __init__(self, text: str, source: str) -> None:
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._source = source
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._aliased = 0

    def documents(self) -> list[Any]:
        documents = []
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                documents.append(self._value(self._next(), MAX_DEPTH))
        return documents

    def _fail(self, event: Any, problem: str) -> NoReturn:
        raise UsageError(f"{self._source}, line {event.start_mark.line + 1}: {problem}") from None

    def _value(self, event: Any, levels: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, levels)
        size_before = self._size
        self._size += _VALUE_BYTES
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = self._scalar(event)
        elif levels == 0:
            self._fail(event, f"nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(levels - 1)
        else:
            value = []
            while not isinstance(item := self._next(), yaml.SequenceEndEvent):
                value.append(self._value(item, levels - 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _alias(self, event: Any, levels: int) -> Any:
        if event.anchor not in self._anchors:
            self._fail(event, "an alias has no finished anchor before it; put text that starts with * in quotes")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_BYTES:
            self._fail(event, f"aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")
        if _deeper_than(levels, value):
            self._fail(event, f"nested more than {MAX_DEPTH} levels deep")
        return copy.deepcopy(value)

    def _scalar(self, event: Any) -> Any:
        tag = (event.tag or "").removeprefix(_TAG)
        if tag == "binary":
            try:
                return base64.b64decode(event.value).decode(errors="replace")
            except ValueError:
                self._fail(event, "a value tagged !!binary is not base64")
        if tag not in _TAGGED_TYPES and (tag or event.style):
            return event.value
        value = _bare_value(event.value)
        if value == math.inf:
            self._fail(event, "JSON has no infinity and no NaN; put the word in quotes")
        if tag and not isinstance(value, _TAGGED_TYPES[tag]):
            self._fail(event, f"a value does not fit its tag !!{tag}")
        return value

    def _mapping(self, levels: int) -> Json:
        mapping: Json = {}
        lines: dict[str, int] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, value = self._value(event, levels), self._value(self._next(), levels)
            if key == "<<" and not getattr(event, "style", True):
                self._merge(event, value, mapping)
                continue
            if key is None or isinstance(key, dict | list):
                self._fail(event, "a key must be text; put it in quotes")
            name = key if isinstance(key, str) else json.dumps(key)
            if name in lines:
                self._fail(event, f"the key {name[:80]!r} is given twice, first on line {lines[name]}")
            lines[name] = event.start_mark.line + 1
            mapping[name] = value
        return mapping

    def _merge(self, event: Any, value: Any, mapping: Json) -> None:
        # Unlike the YAML specification, kubectl lets a merge overwrite the keys that stand above it.
        for merged in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                self._fail(event, "<< takes a mapping or a list of mappings")
            mapping.update(merged)


class _Dumper(yaml.CSafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if _bare_value(text) == text else '"'
        return self.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
