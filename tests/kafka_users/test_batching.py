import asyncio

from trimtab.kafka_users.batching import Batcher


async def test_calls_share_batches_and_a_bad_item_fails_only_its_caller():
    sent = []

    async def send(batch):
        sent.append(batch)
        if "boom" in batch:
            raise OSError("down")
        return [ValueError(item) if item == "bad" else None for item in batch]

    batcher = Batcher(send, 3)
    calls = (["a", "bad"], ["b", "c"], [], ["d", "e"], ["boom"], ["f"])
    outcomes = await asyncio.gather(*map(batcher.submit, calls), return_exceptions=True)
    assert sent == [["a", "bad", "b"], ["c", "d", "e"], ["boom", "f"]]
    assert [outcome and str(outcome) for outcome in outcomes] == ["bad", None, None, None, "down", "down"]


async def test_a_cancelled_caller_takes_nobody_with_it():
    sent, answer = [], asyncio.Event()

    async def send(batch):
        sent.extend(batch)
        await answer.wait()
        return [None] * len(batch)

    batcher = Batcher(send, 1)
    in_flight, waiting, survivor = (asyncio.create_task(batcher.submit([item])) for item in "abc")
    while not sent:  # noqa: ASYNC110
        await asyncio.sleep(0)
    in_flight.cancel()
    waiting.cancel()
    answer.set()
    await survivor
    assert sent == ["a", "c"]
