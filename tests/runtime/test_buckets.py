from collections import Counter

from hypothesis import given, strategies as st

from tests.runtime.lamp_kit import LAMPS, Lamps
from trimtab import Key
from trimtab.runtime.buckets import Bucket, Holders
from trimtab.testing import eventually


@given(st.text(), st.text(), st.integers(1, 10))
def test_a_key_is_in_exactly_one_bucket(namespace, name, count):
    assert sum(Key(namespace, name) in Bucket(number, count) for number in range(count)) == 1


@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=10))
def test_asking_for_buckets_ends_with_even_shares(held):
    def next_request():
        holders = Holders(len(held))
        buckets = [Bucket(number, len(held)) for number in range(len(held))]
        for bucket, holder in zip(buckets, held, strict=True):
            holders.saw(bucket, holder)
        return next(((b.number, r) for r in "abcd" for b in buckets if holders.should_ask_for(b, r)), None)

    for _ in range(50):
        if request := next_request():
            held[request[0]] = request[1]
    shares = [held.count(replica) for replica in "abcd"]
    assert next_request() is None
    assert max(shares) - min(shares) <= 1


async def test_replicas_share_the_buckets_and_take_over_each_others(plane, namespace, trimtab_run):
    lamps = Lamps(plane, namespace)

    def shares():
        leases = plane.request("GET", "/apis/coordination.k8s.io/v1/namespaces/default/leases")["items"]
        ours = {lease["metadata"]["name"]: lease["spec"].get("holderIdentity") for lease in leases}
        return sorted(Counter(filter(None, (ours.get(f"{lamps.group}.0{n}-of-04") for n in range(4)))).values())

    def servers():
        return {lamp.get("status", {}).get("shown") for lamp in lamps.get("v2")["items"]}

    first = trimtab_run(LAMPS, env=lamps.env | {"BUCKETS": "4", "REPLICA": "-first"})
    await eventually(shares, equals=[4])
    for number in range(24):
        lamps.create("v2", f"lamp-{number}", colour="red")
    await eventually(servers, equals={"red-first"})

    second = trimtab_run(LAMPS, env=lamps.env | {"BUCKETS": "4", "REPLICA": "-second"})
    await eventually(shares, equals=[2, 2])
    await eventually(servers, equals={"red-first", "red-second"})

    first.kill()
    await eventually(servers, equals={"red-second"})
    second.stop()
    plane.kubectl("patch", "crd", f"lamps.{lamps.group}", "--type=merge", "--patch", '{"spec":{"conversion":null}}')
