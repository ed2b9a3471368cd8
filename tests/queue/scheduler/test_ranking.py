from hypothesis import given, strategies as st

from trimtab.queue.scheduler import ranking


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 20)), min_size=20), st.integers(0, 20))
def test_it_finds_what_a_search_through_all_would(changes, limit):
    index, needs = ranking.Ranking(block=2), {}
    for place, need in changes:
        order = 0, place, ""
        if needs.pop(order, None) is None:
            needs[order] = need
            index.add(order, need, order)
        else:
            index.remove(order)
        assert list(index) == sorted(needs)
        assert index.first(limit) == next(((needs[each], each) for each in sorted(needs) if needs[each] <= limit), None)
