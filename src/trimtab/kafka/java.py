"""The two Java formats that Kafka clients are configured in: properties and JAAS. Errors quote no value."""

import re

SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"

_CONTINUATION = r"\\\n[ \t\f]*"
_LINE = re.compile(rf"[ \t\f]*(?:[#!].*|(?P<entry>(?:{_CONTINUATION}|\\.|[^\\\n])*)\\?)\n?")
_ENTRY = re.compile(r"(?P<key>(?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(?P<value>.*)")
_OPTION = r"""([\w.$-]+)\s*=\s*("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.$-]++)"""
_LOGIN = re.compile(rf"\s*[\w.$]+\s+(?i:required|requisite|sufficient|optional)(?P<options>(?:\s*{_OPTION})*)\s*;\s*")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_JAAS_CONTROLS = _CONTROLS | {"a": "\a", "b": "\b", "v": "\v"}
_JAAS_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


def read_properties(text: str) -> dict[str, str]:
    """As `java.util.Properties` loads them."""
    properties = {}
    for line in _LINE.finditer(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))):
        joined = re.sub(_CONTINUATION, "", line["entry"] or "")
        if entry := joined and _ENTRY.fullmatch(joined):
            properties[_unescape_property(entry["key"])] = _unescape_property(entry["value"])
    return properties


def _unescape_property(text: str) -> str:
    units = re.sub(
        r"\\(?:u([0-9a-fA-F]{4})|(.))", lambda m: chr(int(m[1], 16)) if m[1] else _CONTROLS.get(m[2], m[2]), text
    )
    # Java writes a character beyond U+FFFF as two escapes.
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_jaas_options(text: str) -> dict[str, str]:
    """The options of a single login module. Raises ValueError."""
    if not (login := _LOGIN.fullmatch(text)):
        raise ValueError('it must have the form: LoginModule required username="..." password="...";')
    return {name: _unquote(value) for name, value in re.findall(_OPTION, login["options"])}


def _unquote(value: str) -> str:
    return re.sub(
        r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))",
        lambda m: chr(int(m[1], 8)) if m[1] else _JAAS_CONTROLS.get(m[2], m[2]),
        value[1:-1] if value[0] in "\"'" else value,
    )


def scram_jaas_line(username: str, password: str) -> str:
    """The value of `sasl.jaas.config` with which a Java client logs in."""
    username, password = username.translate(_JAAS_ESCAPES), password.translate(_JAAS_ESCAPES)
    return f'{SCRAM_MODULE} required username="{username}" password="{password}";'
