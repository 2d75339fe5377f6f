import pytest
from helpers import objects

from yolo_lightning.data.samples import Sample
from yolo_lightning.workflows.training.autosize import (
    choose_dropped_stages,
    choose_epochs,
    choose_grid,
    choose_image_size,
    choose_views,
)


def samples(*boxes, count=20):
    return [Sample("", (1000, 1000), objects(*boxes))] * count


@pytest.mark.parametrize(
    ("boxes", "grid"),
    [
        ([(0, 100, 100, 600, 600)], 14),
        ([(0, 100, 100, 600, 600)] * 1 + [(1, 800, 800, 880, 880)], 20),  # one small class
        ([(0, 20, 20, 420, 420), (0, 70, 70, 470, 470)], 20),  # they share coarser cells
        ([(0, 100, 100, 105, 105)], 28),
    ],
)
def test_the_grid_is_the_coarsest_that_suits(boxes, grid):
    assert choose_grid(samples(*boxes)) == grid


def test_the_last_stage_is_dropped_when_most_objects_are_small():
    small, large = (0, 0, 0, 200, 200), (0, 0, 0, 300, 300)
    assert choose_dropped_stages(samples(small, small, large)) == 1
    assert choose_dropped_stages(samples(small, large, large)) == 0


def test_any_grid_has_an_input_size():
    assert [choose_image_size(grid) for grid in (7, 13, 20, 32)] == [224, 224, 320, 512]


def test_the_cache_is_bounded_and_never_too_few_views():
    views = [choose_views(images, (2304, 9, 9)) for images in (100, 2000, 5000, 6000)]
    assert views == [12, 10, 4, 0]


def test_more_images_get_more_steps_and_fewer_epochs():
    counts = 10, 100, 1000, 100_000
    epochs = [choose_epochs(samples((0, 0, 0, 9, 9), count=n), 8) for n in counts]
    steps = [each * count for each, count in zip(epochs, counts, strict=True)]
    assert epochs == sorted(epochs, reverse=True) and steps == sorted(steps) and epochs[-1] == 12
