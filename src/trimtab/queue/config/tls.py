"""The Configuration's `tls`, which names what clients may use. The listeners offer that or less."""

from __future__ import annotations

import re

_BULK_CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    "CHACHA20_POLY1305": "CHACHA20-POLY1305",
}
SUITES = {
    f"TLS_ECDHE_{key}_WITH_{bulk}": f"ECDHE-{key}-{name}"
    for key in ("ECDSA", "RSA")
    for bulk, name in _BULK_CIPHERS.items()
}
"""The suites of TLS 1.2 that can be offered, with OpenSSL's names for them."""

CURVES = {23: "prime256v1", 29: "X25519", 24: "secp384r1", 25: "secp521r1"}
"""By IANA's number, the most widely supported first."""

_WEAK_BULK_CIPHERS = "(RC4_128|3DES_EDE_CBC|AES_128_CBC|AES_256_CBC)_SHA(256)?"
_ANY_SUITE = re.compile(f"TLS_((RSA|ECDHE_RSA|ECDHE_ECDSA)_WITH_)?({'|'.join(_BULK_CIPHERS)}|{_WEAK_BULK_CIPHERS})")


def is_suite(name: str) -> bool:
    """Weak ones are never offered, and those of TLS 1.3 always are."""
    return _ANY_SUITE.fullmatch(name) is not None
