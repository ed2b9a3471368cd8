"""What Kubernetes accepts as a name, a label key and a label value. Each check returns the fault, or None."""

import re

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL = re.compile(_DNS_LABEL)
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")


def _fault(text: str, pattern: re.Pattern[str], limit: int, characters: str) -> str | None:
    if len(text) > limit:
        return f"must be at most {limit} characters long"
    if not pattern.fullmatch(text):
        return f"must consist of {characters}, and start and end with a letter or digit"
    return None


def dns_label_fault(text: str) -> str | None:
    """The rule for the name of a namespace or a container."""
    return _fault(text, _LABEL, 63, "lower-case letters, digits and '-'")


def dns_subdomain_fault(text: str) -> str | None:
    """The rule for the name of most objects."""
    return _fault(text, _SUBDOMAIN, 253, "lower-case letters, digits, '-' and '.'")


def label_value_fault(text: str) -> str | None:
    return _fault(text, _WORD, 63, "letters, digits, '-', '_' and '.'") if text else None


def qualified_name_fault(text: str) -> str | None:
    """The rule for label keys, annotation keys and resource names: a name after an optional `domain/`."""
    prefix, slash, name = text.rpartition("/")
    if slash and (fault := dns_subdomain_fault(prefix)):
        return f"has a prefix that {fault}"
    return label_value_fault(name) if name else "must not be empty"
