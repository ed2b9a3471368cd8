"""The `tracing-*` keys of `config-observability`."""

from collections.abc import Mapping

from yarl import URL

from trimtab import SpanExport


def read_tracing(data: Mapping[str, str]) -> SpanExport | None:
    """Raises ValueError."""
    protocol = data.get("tracing-protocol", "").strip() or "none"
    endpoint = data.get("tracing-endpoint", "").strip()
    rate = _rate(data.get("tracing-sampling-rate", "").strip() or "0")
    if protocol in ("http/protobuf", "grpc"):
        return SpanExport(protocol, _collector(endpoint, protocol), rate)
    if protocol not in ("none", "stdout"):
        raise ValueError("tracing-protocol is not none, http/protobuf, grpc or stdout")
    if endpoint:
        raise ValueError(f"tracing-endpoint has no use while tracing-protocol is {protocol}")
    return SpanExport(protocol, sampling_rate=1) if protocol == "stdout" else None


def _rate(text: str) -> float:
    try:
        if 0 <= (rate := float(text)) <= 1:
            return rate
    except ValueError:
        pass
    raise ValueError("tracing-sampling-rate is not a number from 0 to 1")


def _collector(endpoint: str, protocol: str) -> str:
    """As in Knative, `host:port` means TLS, and over HTTP an address without a path gets the usual one."""
    try:
        url = URL(endpoint if "://" in endpoint else f"https://{endpoint}")
    except ValueError:
        url = URL()  # the error would quote it
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"tracing-protocol {protocol} needs an http or https address in tracing-endpoint")
    if protocol == "grpc":
        return str(url.origin())
    return str(url.with_path("/v1/traces") if url.path == "/" and not endpoint.endswith("/") else url)
