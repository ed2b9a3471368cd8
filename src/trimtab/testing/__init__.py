"""Test operators against a real API server. pytest finds the fixtures of `trimtab.testing.plugin` by itself."""

from trimtab.testing.waiting import consistently, eventually

__all__ = ["consistently", "eventually"]
