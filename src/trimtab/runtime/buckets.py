"""Sharing a controller's keys between replicas, one Lease for each bucket of keys."""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass

from trimtab.kube.resource import Key


@dataclass(frozen=True)
class Bucket:
    number: int = 0
    of: int = 1

    def __contains__(self, key: Key) -> bool:
        return self.of == 1 or zlib.crc32(str(key).encode()) % self.of == self.number

    def __str__(self) -> str:
        return f"{self.number:02}-of-{self.of:02}"


class Holders:
    """Who held each bucket when we last looked."""

    def __init__(self, buckets: int) -> None:
        self._holders = [""] * buckets

    def saw(self, bucket: Bucket, holder: str) -> None:
        self._holders[bucket.number] = holder

    def should_ask_for(self, bucket: Bucket, identity: str) -> bool:
        """One bucket at a time, from whoever has most, and only if that leaves them with no fewer than we have."""
        counts = Counter(self._holders)
        richest, most = counts.most_common(1)[0]
        return "" not in counts and most - counts[identity] >= 2 and self._holders.index(richest) == bucket.number
