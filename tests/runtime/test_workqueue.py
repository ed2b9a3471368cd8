import asyncio

from hypothesis import given, strategies as st

from trimtab import Backoff, Priority, WorkQueue
from trimtab.runtime.priority import MOST_OVERTAKINGS, Line


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(Priority))))
def test_each_item_comes_once_at_its_highest_priority_in_order_of_arrival(additions):
    line, places = Line(), {}
    for arrival, (item, priority) in enumerate(additions):
        line.add(item, priority)
        places[item] = min(places.get(item, (priority, arrival)), (priority, arrival))
    assert [item for item, _ in iter(line.pop, None)] == sorted(places, key=places.get)


def test_a_stream_of_urgent_items_starves_nobody():
    line, served = Line(), []
    line.add("low", Priority.LOW)
    line.add("normal", Priority.NORMAL)
    for number in range(MOST_OVERTAKINGS + 2):
        line.add(number, Priority.URGENT)
        served.append(line.pop()[0])
    assert set(served[-2:]) == {"low", "normal"}


async def test_a_key_in_work_waits_until_it_is_done():
    queue = WorkQueue("test")
    queue.add("a")
    assert await queue.get() == "a"
    for key in "aab":
        queue.add(key)
    assert (await queue.get(), len(queue)) == ("b", 0)
    queue.done("a")
    assert (await queue.get(), len(queue)) == ("a", 0)


async def test_the_earliest_timer_stands():
    queue = WorkQueue("test")
    for seconds in 3600, 0.01, 3600:
        queue.add_after("a", seconds)
    assert await asyncio.wait_for(queue.get(), 60) == "a"


async def test_a_worker_that_is_cancelled_passes_its_key_on():
    queue = WorkQueue("test")
    first, second = (asyncio.create_task(queue.get()) for _ in range(2))
    await asyncio.sleep(0)
    queue.add("a")
    first.cancel()
    assert await asyncio.wait_for(second, 60) == "a"


def test_pauses_double_with_jitter_up_to_a_limit():
    backoff = Backoff()
    pauses = [backoff.next() for _ in range(2000)]
    assert all(0.8 * 2**step < pauses[step] <= 2**step for step in range(5))
    assert max(pauses) <= 30
    assert len(set(pauses[-10:])) > 1, "clients that failed together would return together"
    backoff.reset()
    assert backoff.next() <= 1
