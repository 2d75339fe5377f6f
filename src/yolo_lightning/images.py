"""Reading images, and the one preprocessing that every network input goes through.

An image in memory is upright RGB, uint8, (height, width, 3).
"""

import io
import os
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from yolo_lightning.boxes import Size
from yolo_lightning.errors import UserError

ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image

# How pixels that are deeper than 8 bits, or transparent, become RGB. See `to_rgb`.
PixelMapping = Literal["auto_contrast", "high_byte"]
DEFAULT_MAPPING: PixelMapping = "auto_contrast"

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"}
    | {".avif", ".gif", ".jp2", ".jpe", ".pgm", ".ppm"}
)
UNSUPPORTED_SUFFIXES = frozenset({".heic", ".heif", ".jxl", ".dcm", ".dng"})
MAX_IMAGE_PIXELS = 160_000_000
MAX_IMAGE_BYTES = 1_000_000_000
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange width and height

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_PILLOW_ERRORS = OSError, SyntaxError, ValueError, TypeError, KeyError, RuntimeError, struct.error
_DECODE_FLAGS = {
    1: cv2.IMREAD_COLOR_RGB,
    2: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_8,
}

# MAX_IMAGE_PIXELS is the limit here, and lies between Pillow's warning and its error.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", "Corrupt EXIF|Truncated File|Possibly corrupt EXIF", module="PIL")


class UndecodableError(UserError):
    """A file that is named as an image, but gives no pixels."""

    @classmethod
    def of(cls, path: Path) -> "UndecodableError":
        if (suffix := path.suffix.lower()) in UNSUPPORTED_SUFFIXES:
            return cls(f"{path}: {suffix} images are not read. Convert them to JPEG or PNG.")
        return cls(f"{path}: the image is damaged, or not an image.")


class Header(NamedTuple):
    format: str | None  # Pillow's name
    size: Size  # as stored, except that a TIFF's is upright
    orientation: int = 1  # EXIF's, 1-8
    bits: int = 8  # of a channel
    transparent: bool = False
    cut_short: bool = False


class ImageFile(NamedTuple):
    """A file's bytes and what its header says."""

    path: Path
    content: bytes
    header: Header

    @classmethod
    def open(cls, path: Path) -> "ImageFile":
        too_large = UserError(
            f"{path}: images are limited to {MAX_IMAGE_PIXELS // 10**6} megapixels "
            f"and {MAX_IMAGE_BYTES // 10**9} GB."
        )
        try:
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise too_large
            content = path.read_bytes()
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}.") from error
        try:
            header = _read_header(content)
        except Image.DecompressionBombError as error:
            raise too_large from error
        except _PILLOW_ERRORS as error:
            raise UndecodableError.of(path) from error
        if header.size[0] * header.size[1] > MAX_IMAGE_PIXELS:
            raise too_large
        return cls(path, content, header)

    @property
    def size(self) -> Size:
        """When upright."""
        width, height = self.header.size
        return (height, width) if self.header.orientation in SIDEWAYS else (width, height)

    def decode(
        self, at_least: int | None = None, mapping: PixelMapping = DEFAULT_MAPPING
    ) -> np.ndarray:
        """The pixels. With `at_least`, a JPEG may come smaller, down to that short side, sooner."""
        header = self.header
        plain = header.bits <= 8 and not header.transparent
        try:
            if header.cut_short or header.format in ("AVIF", "GIF"):
                pixels = self._by_pillow(mapping)
            elif plain or (mapping == "high_byte" and header.bits <= 16):
                return self._by_opencv(self._flags(at_least))  # which applies high_byte itself
            elif header.bits <= 8:  # OpenCV loses some kinds of transparency
                pixels = self._by_pillow(mapping)
            else:  # Pillow cuts colour down to 8 bits
                pixels = self._by_opencv(cv2.IMREAD_UNCHANGED)
                if pixels.ndim == 3:
                    pixels[..., :3] = pixels[..., 2::-1]
        except (*_PILLOW_ERRORS, cv2.error) as error:
            raise UndecodableError.of(self.path) from error
        return to_rgb(_upright(pixels, header.orientation), mapping)

    def _flags(self, at_least: int | None) -> int:
        if not self.content.startswith(_JPEG_START):
            return _DECODE_FLAGS[1]
        fitting = (n for n in _DECODE_FLAGS if at_least and min(self.size) >= n * at_least)
        # OpenCV could find an orientation in damaged EXIF, and the size would then be wrong.
        as_stored = cv2.IMREAD_IGNORE_ORIENTATION * (self.header.orientation == 1)
        return _DECODE_FLAGS[max(fitting, default=1)] | as_stored

    def _by_opencv(self, flags: int) -> np.ndarray:
        if (pixels := cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)) is None:
            raise UndecodableError.of(self.path)
        return pixels

    def _by_pillow(self, mapping: PixelMapping) -> np.ndarray:
        jpeg = self.content.startswith(_JPEG_START)
        with Image.open(io.BytesIO(self.content + _JPEG_END * jpeg)) as image:
            if not self.header.cut_short:
                return _pixels_of(image, mapping)
            # Keeps the rows that are there, without setting LOAD_TRUNCATED_IMAGES for everyone.
            with suppress(OSError):
                image.load()
            image.tile = []
            lower_half = np.asarray(image)[image.height // 2 :]
            if (lower_half == (128 if jpeg else 0)).all():  # what stands in for missing rows
                raise UndecodableError.of(self.path)
            return _pixels_of(image, mapping)


def _read_header(content: bytes) -> Header:
    stream, exif, tag = io.BytesIO(content), Image.Exif(), ExifTags.Base
    try:
        image = Image.open(stream)
    except UnidentifiedImageError:
        # Pillow has no mode for a TIFF of doubles or of float colour, but EXIF is TIFF's layout.
        exif.load(content)
        width, height = int(exif[tag.ImageWidth]), int(exif[tag.ImageLength])
        size = (height, width) if exif.get(tag.Orientation) in SIDEWAYS else (width, height)
        return Header("TIFF", size, bits=int(np.max(exif[tag.BitsPerSample])))
    with image:
        bits, cut_short, orientation = 16 if image.mode[0] in "IF" else 8, False, 1
        if image.format == "JPEG":
            cut_short = content.rfind(_JPEG_END) < stream.tell()  # a thumbnail has an end too
        elif image.format == "PNG":
            bits, cut_short = content[24], content.rfind(b"IEND", 0, -4) < 0
        elif image.format == "TIFF":
            bits = int(np.max(image.getexif().get(tag.BitsPerSample, 1)))
        with suppress(*_PILLOW_ERRORS):  # viewers ignore damaged EXIF
            # Not getexif(): it decodes a whole PNG, and heeds XMP, which OpenCV does not.
            exif.load(image.info.get("exif", b""))
            orientation = exif.get(tag.Orientation, 1)
        transparent = image.has_transparency_data
        return Header(image.format, image.size, orientation, bits, transparent, cut_short)


def _pixels_of(image: Image.Image, mapping: PixelMapping) -> np.ndarray:
    if image.mode[0] in "IF":  # convert() would clip them
        return np.asarray(image)
    transparent = image.has_transparency_data and mapping != "high_byte"
    return np.asarray(image.convert("RGBA" if transparent else "RGB"))


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def as_image(source: ImageSource, mapping: PixelMapping = DEFAULT_MAPPING) -> np.ndarray:
    """A file, a PIL image, or an array that is grey, RGB or RGBA."""
    if isinstance(source, str | os.PathLike):
        return ImageFile.open(Path(source).expanduser()).decode(mapping=mapping)
    if isinstance(source, Image.Image):
        pixels = _pixels_of(source, mapping)  # first, since loading turns a TIFF upright
        with suppress(*_PILLOW_ERRORS):
            pixels = _upright(pixels, source.getexif().get(ExifTags.Base.Orientation, 1))
        return to_rgb(pixels, mapping)
    image = np.atleast_3d(np.asarray(source))
    # Floats in colour are often normalised for some network already, which cannot be undone.
    colour = image.shape[2:] in ((3,), (4,)) and image.dtype in (np.uint8, np.uint16)
    grey = np.ndim(source) > 1 and image.shape[2:] == (1,) and image.dtype.kind in "uif"
    if not image.size or not (colour or grey):
        raise UserError(
            "An image should be a path, a PIL image, a uint16 or uint8 array of (height, width, 3) "
            "or numbers of (height, width), "
            f"not {type(source).__name__} of {image.dtype} {np.asarray(source).shape}."
        )
    return to_rgb(image, mapping)


def to_rgb(pixels: np.ndarray, mapping: PixelMapping = DEFAULT_MAPPING) -> np.ndarray:
    """Grey, RGB or RGBA of any depth as an image. Opaque 8-bit pixels stay as they are.

    `auto_contrast` spreads a narrow range of deep values over 0-255, and puts a ground behind
    transparent pixels. `high_byte` keeps the top 8 of 16 bits and ignores transparency.
    """
    pixels = np.atleast_3d(pixels)
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    if colour.dtype != np.uint8:
        fixed = mapping == "high_byte" and colour.dtype.kind != "f"
        colour = (colour >> 8).astype(np.uint8) if fixed else _with_contrast(colour)
    if colour.shape[2] == 1:
        colour = colour.repeat(3, axis=2)
    # An alpha that is the same everywhere draws nothing: some writers leave it all zero.
    if mapping != "high_byte" and alpha.size and alpha.min() < alpha.max():
        opacity = alpha.astype(np.float32) / alpha.max()
        light = (colour * opacity).mean() / opacity.mean() > 192
        colour = (colour * opacity + (1 - opacity) * (0 if light else 255)).round().astype(np.uint8)
    return np.ascontiguousarray(colour)


def _with_contrast(pixels: np.ndarray) -> np.ndarray:
    full_scale = 1 if pixels.dtype.kind == "f" else 65535
    known = np.abs(pixels) < np.float32(1e30)  # NaN and huge values mark missing data
    if not known.any():
        return np.zeros(pixels.shape, np.uint8)
    values = np.where(known, pixels, pixels[known].min()).astype(np.float32, order="C")
    smooth = cv2.medianBlur(values, 3)  # so that a dead or hot pixel does not set the range
    measured = smooth if smooth.min() < smooth.max() else values
    low, high = float(measured.min()), float(measured.max())
    # A picture that uses more than a quarter of its scale, as a 16-bit photo does, keeps its look.
    if low == high or (low >= 0 and high <= full_scale and high - low > full_scale / 4):
        low, high = 0, full_scale
    return ((values - low) / (high - low) * 255).round().clip(0, 255).astype(np.uint8)


def stretch(image: np.ndarray, side: int) -> np.ndarray:
    """Resize to a square without keeping the aspect ratio, as the paper does."""
    # Bilinear sampling alone skips pixels when it shrinks by more than half.
    while min(image.shape[:2]) >= 2 * side:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)
