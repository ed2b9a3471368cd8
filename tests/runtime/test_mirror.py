"""However replies, watch events and lists interleave, the store never goes back and ends up like the server."""

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from trimtab import Key, ObjectMeta, Scope
from trimtab.kube.builtin.core import ConfigMap
from trimtab.kube.listing import Change, Listing
from trimtab.runtime.mirror import Mirror

KEY = Key("default", "a")


class OneName(RuleBasedStateMachine):
    """`history[version]` is the object after that write, or None after a deletion."""

    def __init__(self):
        super().__init__()
        self.mirror = Mirror(Scope())
        self.history = [None]
        self.replies = []
        self.watched = 0
        self.known = 0

    def _version(self, version, uid):
        metadata = ObjectMeta(namespace=KEY.namespace, name=KEY.name, uid=uid, resource_version=str(version))
        return ConfigMap(metadata=metadata)

    @rule(ours=st.booleans(), deletes=st.booleans())
    def write(self, ours, deletes):
        version, live = len(self.history), self.history[-1]
        self.history.append(None if live and deletes else self._version(version, live.uid if live else f"uid{version}"))
        # What we delete, we have read from the cache.
        if ours and (self.history[-1] or live == self.mirror.store.objects.get(KEY)):
            self.replies.append(version)

    @precondition(lambda self: self.replies)
    @rule()
    def deliver_reply(self):
        """The writer sends one request at a time for a name, so replies keep their order."""
        version = self.replies.pop(0)
        if written := self.history[version]:
            self.mirror.replied(written)
        else:
            self.mirror.bury(KEY, self.history[version - 1].uid)
        self.known = max(self.known, version)

    @precondition(lambda self: self.watched < len(self.history) - 1)
    @rule()
    def deliver_event(self):
        self.watched = version = self.watched + 1
        before, after = self.history[version - 1 : version + 1]
        kind = "DELETED" if after is None else "MODIFIED" if before else "ADDED"
        self.mirror.watched(Change(kind, str(version), after or self._version(version, before.uid)))
        self.known = max(self.known, version)

    @rule()
    def deliver_bookmark(self):
        self.mirror.watched(Change("BOOKMARK", str(self.watched), None))
        assert self.mirror.position == self.watched

    @rule(data=st.data())
    def deliver_list(self, data):
        self.watched = data.draw(st.integers(self.watched, len(self.history) - 1))
        self.mirror.listed(Listing(str(self.watched), list(filter(None, [self.history[self.watched]]))))
        self.known = max(self.known, self.watched)

    @invariant()
    def nothing_older_than_what_is_known_is_read(self):
        assert self.mirror.store.objects.get(KEY) in self.history[self.known :]

    def teardown(self):
        while self.watched < len(self.history) - 1:
            self.deliver_event()
        assert self.mirror.store.objects.get(KEY) == self.history[-1]


TestOneName = OneName.TestCase
TestOneName.settings = settings(max_examples=200, stateful_step_count=20)
