import numpy as np
import pytest

from yolo_lightning.framing import GREY, OVERLAP, TILE, input_size, stack, tile_regions


@pytest.mark.parametrize(
    ("size", "side", "expected"),
    [
        ((1, 1), 448, (448, 448)),
        ((768, 1024), 448, (384, 512)),
        ((2000, 200), 448, (1408, 128)),
        ((100_000, 2), 448, (4096, 32)),
        ((6000, 6000), 4096, (TILE, TILE)),
    ],
)
def test_an_input_keeps_its_proportions(size, side, expected):
    assert input_size(size, side, proportional=True) == expected
    assert input_size(size, side, proportional=False) == (side, side)


def test_every_object_within_the_overlap_is_whole_in_some_tile():
    rng = np.random.default_rng(0)
    for _ in range(100):
        size, scale = tuple(rng.integers(300, 9000, 2).tolist()), rng.uniform(0.1, 2)
        tiles = np.array(tile_regions(size, scale))
        assert (tiles[:, 2:] - tiles[:, :2]).max() * scale <= TILE + 2
        assert tiles.min() == 0 and tuple(tiles[:, 2:].max(axis=0)) == size
        low = rng.random((50, 1, 2)) * size
        high = np.minimum(low + OVERLAP / scale - 2, size)
        assert ((tiles[:, :2] <= low) & (high <= tiles[:, 2:])).all(-1).any(-1).all()


def test_smaller_images_are_padded():
    stacked = stack([np.ones((1, 2, 3), np.uint8), np.ones((2, 1, 3), np.uint8)])
    assert stacked[..., 0].tolist() == [[[1, 1], [GREY, GREY]], [[1, GREY], [1, GREY]]]
