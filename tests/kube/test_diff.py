from hypothesis import given, strategies as st

from trimtab.kube.diff import changes_nothing, covers, merge_patch
from trimtab.kube.model import Json, Model, convert, plain
from trimtab.kube.quantity import Quantity


class Inner(Model):
    count: int = 1
    limit: Quantity | None = None


class Outer(Model):
    name: str = ""
    inner: Inner | None = None
    items: tuple[Inner, ...] = ()
    by_name: dict[str, Inner] = {}
    free: Json = {}


keys = st.sampled_from("ab")
trees = st.recursive(
    st.integers(2, 3) | st.sampled_from(["", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
    max_leaves=4,
)
inners = st.builds(Inner, count=st.integers(0, 2), limit=st.sampled_from([None, Quantity(0), Quantity("1Gi")]))
outers = st.builds(
    Outer,
    name=st.sampled_from(["", "x"]),
    inner=st.none() | inners,
    items=st.lists(inners, max_size=2).map(tuple),
    by_name=st.dictionaries(keys, inners),
    free=st.dictionaries(keys, trees),
)


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


@given(outers, outers)
def test_a_patch_turns_the_old_into_the_new_and_spares_unknown_fields(old, new):
    patch = merge_patch(old, new)
    stored = merged(plain(old) | {"unknown": 1}, plain(patch))
    assert (convert(stored, Outer), stored["unknown"]) == (new, 1)
    assert bool(patch) == (old != new)


@given(outers, outers, outers)
def test_a_patch_that_is_judged_idle_is_idle(current, old, new):
    patch = plain(merge_patch(old, new))
    for subject in current, old, new:
        if changes_nothing(subject, patch):
            assert convert(merged(plain(subject), patch), Outer) == subject


def test_defaults_that_the_server_adds_do_not_count_as_drift():
    wanted = {"ports": [{"port": 80}]}
    assert covers({"ports": [{"port": 80, "protocol": "TCP"}], "type": "ClusterIP"}, wanted)
    assert not covers({"ports": [{"port": 81}]}, wanted)
    assert not covers({"ports": []}, wanted)
