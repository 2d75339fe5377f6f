import cv2
import numpy as np
import pytest
from helpers import write_image
from PIL import Image

from yolo_lightning import images
from yolo_lightning.data.samples import Sample
from yolo_lightning.errors import UserError
from yolo_lightning.framing import resize
from yolo_lightning.images import ImageFile, as_image

UPRIGHT = Image.fromarray(np.uint8([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [90, 90, 90]]]))
UPRIGHT = UPRIGHT.resize((96, 64), Image.Resampling.NEAREST)
T = Image.Transpose
# What a camera stores for each EXIF orientation.
STORED = [T.FLIP_LEFT_RIGHT, T.ROTATE_180, T.FLIP_TOP_BOTTOM, T.TRANSPOSE, T.ROTATE_90]
STORED = dict(enumerate([*STORED, T.TRANSVERSE, T.ROTATE_270], start=2))


def difference(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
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
    "name",
    [
        "L.jpg",
        "P.png",
        "RGBA.png",
        "LA.png",
        "CMYK.jpg",
        "I;16.png",
        "I;16.tif",
        "RGB.webp",
        "P.gif",
        "RGB.avif",
        "RGB.ppm",
        "RGB.jp2",
    ],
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
@pytest.mark.parametrize("share", [0, 0.02, 0.3])
def test_an_image_that_is_mostly_missing_is_named(tmp_path, suffix, share):
    path = write_image(tmp_path / f"a.{suffix}", (640, 480))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UserError, match=f"a.{suffix}: the image is damaged"):
        ImageFile.open(path).decode(at_least=1)


@pytest.mark.parametrize("name", ["a.jpg", "progressive.jpg", "a.png"])
@pytest.mark.parametrize("missing", [2, 60])
def test_an_image_without_its_last_bytes_is_used(tmp_path, name, missing):
    path = write_image(tmp_path / name, (320, 240), progressive="progressive" in name)
    whole = as_image(path)
    assert not ImageFile.open(path).header.cut_short
    path.write_bytes(path.read_bytes()[:-missing])
    assert ImageFile.open(path).header.cut_short
    assert difference(as_image(path)[:200], whole[:200]) < 1


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_may_be_cut_anywhere(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = 6
    for length in range(6, len(exif.tobytes())):
        UPRIGHT.save(path, exif=exif.tobytes()[:length])
        with Image.open(path) as opened:
            assert as_image(path).shape[1::-1] == ImageFile.open(path).size, length
            assert np.array_equal(as_image(path), as_image(opened))


def scene(ground, thing, dtype, channels=()):
    pixels = np.full((24, 32, *channels), ground, dtype)
    pixels[8:16, 8:20] = thing
    return pixels


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        ("png", scene(300, 4000, np.uint16)),
        ("png", scene(29_300, 29_400, np.uint16)),  # a thermal camera's hundredths of a kelvin
        ("pgm", scene(10, 1000, np.uint16)),
        ("tif", scene(-900, 200, np.int16)),
        ("tif", scene(5, 10**6, np.int32)),
        ("tif", scene(21.5, 36.6, np.float32)),
        ("tif", scene(0.01, 0.02, np.float64)),
    ],
)
def test_deep_grey_is_spread_alike_from_any_source(tmp_path, suffix, pixels):
    pixels[20, 25] = np.nan if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    cv2.imwrite(path := tmp_path / f"a.{suffix}", pixels)
    image = as_image(path)
    assert (image[2, 2].tolist(), image[10, 10].tolist()) == ([0] * 3, [255] * 3)
    for source in pixels, Image.fromarray(pixels):
        assert np.array_equal(as_image(source), image)
    assert np.array_equal(Sample("a", (32, 24), None, path).read(8), image)


@pytest.mark.parametrize(("suffix", "dtype"), [("png", np.uint16), ("tif", np.float32)])
def test_deep_colour_keeps_its_channels(tmp_path, suffix, dtype):
    cv2.imwrite(path := tmp_path / f"a.{suffix}", scene(0, (0, 800, 4000), dtype, (3,)))
    assert ImageFile.open(path).size == (32, 24)
    assert as_image(path)[10, 10].tolist() == [255, 51, 0]


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_and_transparent_images_come_out_upright(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    for pixels in scene(0, 900, np.uint16), scene(0, (9, 9, 9, 255), np.uint8, (4,)):
        Image.fromarray(pixels).transpose(STORED[orientation]).save(path, exif=exif)
        assert np.array_equal(as_image(path), as_image(pixels))


@pytest.mark.parametrize(
    "name", ["RGBA.png", "LA.png", "P.png", "RGBA.gif", "RGBA.tif", "RGBA.webp"]
)
@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_transparent_ground_is_visible(tmp_path, name, ink):
    pixels = scene((ink, ink, ink, 0), (ink, ink, ink, 255), np.uint8, (4,))
    Image.fromarray(pixels).convert(name.split(".")[0]).save(tmp_path / name, lossless=True)
    with Image.open(tmp_path / name) as opened:
        for source in tmp_path / name, opened, pixels:
            assert np.array_equal(as_image(source), scene(255 - ink, ink, np.uint8, (3,)))


def test_the_mapping_of_older_models_is_kept(tmp_path):
    class Own(Sample):
        def read(self, at_least=None):
            return super().read(at_least)

    deep, ink = scene(300, 4000, np.uint16), scene((7, 7, 7, 0), (0, 0, 0, 255), np.uint8, (4,))
    for pixels, expected in (deep, (1, 15)), (ink, (7, 0)):
        Image.fromarray(pixels).save(path := tmp_path / "a.png")
        images = [as_image(each, "high_byte") for each in (path, Image.fromarray(pixels), pixels)]
        images.append(Own("a", (32, 24), None, path).with_mapping("high_byte").read())
        for image in images:
            assert np.array_equal(image, scene(*expected, np.uint8, (3,)))


@pytest.mark.parametrize("name", ["RGB.jpg", "L.jpg", "RGB.png", "RGBA.png", "P.png", "1.png"])
def test_ordinary_images_are_opencvs_pixels(tmp_path, name):
    UPRIGHT.convert(name.split(".")[0]).save(path := tmp_path / name)
    assert np.array_equal(as_image(path), cv2.imread(path, cv2.IMREAD_COLOR_RGB))


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("name", ["RGB.jpg", "RGBA.png", "P.gif", "F.tif", "RGB.avif", "RGB.webp"])
def test_random_damage_gives_pixels_or_a_message(tmp_path, monkeypatch, name):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 10**6)
    UPRIGHT.convert(name.split(".")[0]).save(path := tmp_path / name)
    whole, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for trial in range(60):
        content = whole.copy()
        content[rng.integers(min(len(whole), 300), size=2)] = rng.integers(256, size=2)
        content[: rng.integers(len(whole)) if trial % 3 == 0 else None].tofile(path)
        try:
            image = as_image(path)
        except UserError as error:
            assert name in str(error)
        else:
            assert (image.dtype, image.shape[2]) == (np.uint8, 3)


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 3000)
    with pytest.raises(UserError, match="limited to"):
        ImageFile.open(write_image(tmp_path / "a.png"))


def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same_input(tmp_path):
    file = ImageFile.open(write_image(tmp_path / "a.jpg", (1000, 600)))
    assert file.decode(at_least=128).shape == (150, 250, 3)
    assert difference(*(resize(file.decode(n), (128, 128)) for n in (128, None))) < 1.5


def test_fine_detail_is_averaged_and_not_skipped():
    stripes = np.zeros((1024, 1024, 3), np.uint8)
    stripes[:, ::8] = 240
    assert resize(stripes, (64, 64)) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), None])
def test_other_arrays_are_refused(array):
    with pytest.raises(UserError, match="uint8 array"):
        as_image(array)
