import pytest

from yolo_lightning.system.threads import MAX_BYTES, Background, batches_ahead


@pytest.mark.parametrize(("count", "sizes"), [(0, []), (8, [8]), (19, [8, 8, 3])])
def test_every_item_comes_in_order(count, sizes):
    batches = list(batches_ahead(range(count), lambda _: 1))
    assert list(map(len, batches)) == sizes
    assert [item for batch in batches for item in batch] == list(range(count))


def test_large_items_make_small_batches():
    assert list(batches_ahead(range(3), lambda _: 0.6 * MAX_BYTES)) == [[0, 1], [2]]


def test_an_error_comes_after_the_items_before_it():
    seen = []
    with pytest.raises(ZeroDivisionError):
        for batch in batches_ahead((1 / (10 - n) for n in range(20)), lambda _: 1):
            seen += batch
    assert len(seen) == 10


def test_only_one_batch_is_read_ahead():
    items = iter(range(100))
    batches = batches_ahead(items, lambda _: 1)
    next(batches)
    batches.close()
    assert next(items) == 16


def test_the_last_jobs_error_is_not_lost():
    background, done = Background(), []
    background.run(done.append, 1)
    background.run(divmod, 1, 0)
    with pytest.raises(ZeroDivisionError):
        background.close()
    assert done == [1]
