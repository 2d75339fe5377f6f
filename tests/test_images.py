import numpy as np
import pytest
from helpers import write_image
from PIL import Image

from yolo_lightning import images
from yolo_lightning.errors import UserError
from yolo_lightning.images import ImageFile, as_image, stretch

UPRIGHT = Image.fromarray(np.uint8([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [90, 90, 90]]]))
UPRIGHT = UPRIGHT.resize((96, 64), Image.Resampling.NEAREST)
T = Image.Transpose
# What a camera stores for each EXIF orientation.
STORED = [T.FLIP_LEFT_RIGHT, T.ROTATE_180, T.FLIP_TOP_BOTTOM, T.TRANSPOSE, T.ROTATE_90]
STORED = dict(enumerate([*STORED, T.TRANSVERSE, T.ROTATE_270], start=2))


def difference(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    UPRIGHT.transpose(STORED[orientation]).save(path, exif=exif)
    assert ImageFile.open(path).size == (96, 64)
    assert difference(as_image(path), UPRIGHT) < 4
    with Image.open(path) as opened:
        assert difference(as_image(opened), UPRIGHT) < 4


@pytest.mark.parametrize(
    "name", ["L.jpg", "P.png", "RGBA.png", "LA.png", "CMYK.jpg", "I;16.png", "I;16.tif", "RGB.webp"]
)
def test_every_kind_of_pixel_becomes_rgb(tmp_path, name):
    mode, grey = name.split(".")[0], UPRIGHT.convert("L")
    deep = Image.fromarray(np.asarray(grey, np.uint16) * 257)
    (deep if mode == "I;16" else UPRIGHT.convert(mode, palette=1)).save(tmp_path / name)
    expected = grey.convert("RGB") if mode[0] in "LI" else UPRIGHT
    assert difference(as_image(tmp_path / name), expected) < 4
    with Image.open(tmp_path / name) as opened:
        assert difference(as_image(opened), expected) < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_truncated_image_is_named(tmp_path, suffix, share):
    path = write_image(tmp_path / f"a.{suffix}", (640, 480))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UserError, match=f"a.{suffix}: the image is damaged"):
        ImageFile.open(path).decode(at_least=1)


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 3000)
    with pytest.raises(UserError, match="limited to"):
        ImageFile.open(write_image(tmp_path / "a.png"))


def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same_input(tmp_path):
    file = ImageFile.open(write_image(tmp_path / "a.jpg", (1000, 600)))
    assert file.decode(at_least=128).shape == (150, 250, 3)
    assert difference(stretch(file.decode(128), 128), stretch(file.decode(), 128)) < 1.5


def test_fine_detail_is_averaged_and_not_skipped():
    stripes = np.zeros((1024, 1024, 3), np.uint8)
    stripes[:, ::8] = 240
    assert stretch(stripes, 64) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), None])
def test_other_arrays_are_refused(array):
    with pytest.raises(UserError, match="uint8 array"):
        as_image(array)
