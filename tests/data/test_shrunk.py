import numpy as np
import pytest
from helpers import objects, write_image

from yolo_lightning.data.samples import Sample
from yolo_lightning.data.shrunk import ShrunkCopies
from yolo_lightning.framing import resize
from yolo_lightning.images import as_image


def photo(path, size=(1600, 1200)):
    return Sample("", size, objects(), write_image(path, size), digest=path.name.encode())


def test_a_large_photo_is_decoded_once_and_gives_the_same_pixels(tmp_path):
    sample, copies = photo(tmp_path / "a.jpg"), ShrunkCopies(96, tmp_path / "scratch")
    expected = ShrunkCopies(96).for_training(sample), resize(as_image(sample.path), (96, 96))
    assert expected[0].shape == (96, 128, 3)
    for _ in range(2):
        assert np.array_equal(copies.for_training(sample), expected[0])
        assert np.array_equal(copies.for_scoring(sample), expected[1])
        sample.path.unlink(missing_ok=True)


@pytest.mark.parametrize("kept", [0, 50, 500])
def test_a_copy_that_was_cut_short_is_made_again(tmp_path, kept):
    sample, copies = photo(tmp_path / "a.jpg"), ShrunkCopies(96, tmp_path / "scratch")
    whole = copies.for_training(sample)
    (copy,) = (tmp_path / "scratch").iterdir()
    copy.write_bytes(copy.read_bytes()[:kept])
    assert np.array_equal(copies.for_training(sample), whole)


def test_small_images_are_not_copied_and_no_room_is_no_error(tmp_path):
    small = photo(tmp_path / "a.jpg", (500, 375))
    assert ShrunkCopies(32, tmp_path / "scratch").for_scoring(small).shape == (32, 32, 3)
    assert not (tmp_path / "scratch").exists()
    nowhere = ShrunkCopies(32, tmp_path / "a.jpg/scratch")
    assert nowhere.for_scoring(photo(tmp_path / "b.jpg")).shape == (32, 32, 3)
