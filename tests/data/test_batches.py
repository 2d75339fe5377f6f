import os
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from yolo_lightning.data.augment import Augmentation
from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.samplers import PlanSampler, Share, TrainingSampler
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.grid import encode

DATA = Shapes(train_images=8, val_images=8, test_images=8).load()


def epoch(number, workers=0, seed=0):
    """One picture eight times over, so that any difference is the augmentation's."""
    batches = BatchDataset(
        DATA.splits["train"][:1] * 8, 32, partial(encode, grid_size=3), Augmentation()
    )
    orders = TrainingSampler(8, 2, seed=seed)
    orders.set_epoch(number)
    loader = DataLoader(batches, batch_size=None, sampler=orders, num_workers=workers)
    return torch.cat([batch.images for batch in loader])


def test_augmentation_differs_across_workers_epochs_and_seeds():
    images = torch.cat([epoch(0, workers=2), epoch(1, workers=2), epoch(0, seed=1)])
    assert len(images.unique(dim=0)) == 24


def test_augmentation_repeats_under_one_seed_with_any_number_of_workers():
    assert torch.equal(epoch(3), epoch(3, workers=2))


def test_boxes_stay_on_their_objects():
    augment, flipped = Augmentation(), 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        (left, right), (top, bottom) = (
            (rng.integers(1, 50), rng.integers(70, 99)),
            (
                rng.integers(1, 60),
                rng.integers(80, 149),
            ),
        )
        image = np.zeros((150, 100, 3), np.uint8)
        image[top:bottom, left:right] = 200
        image[top:bottom, (left + right) // 2 : right, 2] = 0
        boxes = np.array([[left, top, right, bottom]]) / (100, 150, 100, 150)

        image, boxes, labels = augment(image, boxes, np.array([7]), rng)

        rows, columns = np.nonzero(image.max(axis=2))
        seen = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert boxes[0] * (image.shape[1::-1] * 2) == pytest.approx(seen, abs=0.01)
        assert labels.tolist() == [7]
        assert 90 <= image.shape[0] <= 210 and 60 <= image.shape[1] <= 140
        flipped += np.ptp(image[rows[0], columns.min()]) > 0
    assert 30 < flipped < 70


def test_exposure_and_saturation_stay_within_their_factor():
    augment, image = Augmentation(jitter=0), np.full((8, 8, 3), (120, 90, 60), np.uint8)
    nothing = np.empty((0, 4)), np.empty(0)
    pixels = np.array(
        [augment(image, *nothing, np.random.default_rng(n))[0][0, 0] for n in range(200)]
    )
    exposure, saturation = pixels.max(1) / 120, np.ptp(pixels, 1) / pixels.max(1) / 0.5
    for factor in exposure, saturation:
        assert (factor.min(), factor.max()) == pytest.approx((1 / 1.5, 1.5), abs=0.04)
    assert abs(np.corrcoef(exposure, saturation)[0, 1]) < 0.2


def test_boxes_at_the_edge_or_without_area_do_not_raise():
    boxes = np.array([[0, 0, 1, 1], [0.5, 0.5, 0.5, 0.7], [0.3, 0.3, 0.301, 0.7]])
    image, rng = np.zeros((20, 20, 3), np.uint8), np.random.default_rng(0)
    assert Augmentation()(image, boxes, np.arange(3), rng)[2].tolist() == [0]


def test_albumentations_does_not_ask_for_updates():
    assert os.environ["NO_ALBUMENTATIONS_UPDATE"] == "1"


def test_a_shared_cell_keeps_a_random_object():
    sample = next(each for each in DATA.splits["train"] if len(set(each.objects.labels)) > 1)
    batches = BatchDataset([sample], 32, partial(encode, grid_size=1), Augmentation(jitter=0))
    kept = {batches[BatchPlan([0], (0, n))].targets[0, 0, 0, 5].item() for n in range(20)}
    assert kept == set(sample.objects.labels)


def on_each_process(monkeypatch, sampler, world_size):
    plans = []
    for rank in range(world_size):
        monkeypatch.setattr(Share, "current", partial(Share, rank, world_size))
        plans.append(list(sampler))
        assert len(plans[-1]) == len(sampler)
    return plans


@pytest.mark.parametrize(("world_size", "accumulate"), [(2, 1), (3, 1), (1, 4), (2, 2)])
def test_processes_and_parts_divide_the_same_global_batch(monkeypatch, world_size, accumulate):
    whole = list(TrainingSampler(23, 7, drop_last=True))
    assert [len(plan.indices) for plan in whole] == [7, 7, 7]
    sampler = TrainingSampler(23, 7, accumulate, drop_last=True)
    ranks = on_each_process(monkeypatch, sampler, world_size)
    for step, plan in enumerate(whole):
        parts = [part for rank in ranks for part in rank[step * accumulate :][:accumulate]]
        assert sorted(index for part in parts for index in part.indices) == sorted(plan.indices)
        assert np.mean([part.weight for part in parts]) == pytest.approx(1)


@pytest.mark.parametrize("images", [1, 5, 9, 16])
def test_every_image_is_scored_once(monkeypatch, images):
    ranks = on_each_process(monkeypatch, PlanSampler(images, 4), 3)
    assert sorted(n for rank in ranks for plan in rank for n in plan.indices) == [*range(images)]
    assert len({len(rank) for rank in ranks}) == 1


def test_without_drop_last_every_image_is_learnt_once_and_no_batch_is_tiny(monkeypatch):
    rng = np.random.default_rng(0)
    for images, batch_size, world_size in rng.integers((4, 4, 1), (99, 20, 5), (100, 3)).tolist():
        ranks = on_each_process(monkeypatch, TrainingSampler(images, batch_size), world_size)
        plans = [plan for rank in ranks for plan in rank]
        assert sorted(n for plan in plans for n in plan.indices) == [*range(images)]
        assert min(len(plan.indices) for plan in plans) >= max(
            1, min(images, batch_size) // 2 // world_size
        )


def test_shapes_fill_their_boxes_and_no_picture_repeats():
    samples = [sample for split in DATA.splits.values() for sample in split]
    assert len({sample.read().tobytes() for sample in samples}) == 24
    for sample in samples:
        bright = sample.read().max(axis=2) >= 170
        for left, top, right, bottom in sample.objects.boxes.astype(int):
            inside = bright[top:bottom, left:right]
            assert inside.any(axis=0).all() and inside.any(axis=1).all()
            inside[:] = False
        assert not bright.any()
