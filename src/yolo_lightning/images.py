"""Reading images, and the one preprocessing that every network input goes through.

An image in memory is upright RGB, uint8, (height, width, 3).
"""

import io
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from yolo_lightning.boxes import Size
from yolo_lightning.errors import UserError

ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"})
MAX_IMAGE_PIXELS = 160_000_000
MAX_IMAGE_BYTES = 1_000_000_000
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange width and height

_DECODE_FLAGS = {
    1: cv2.IMREAD_COLOR_RGB,
    2: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_COLOR_RGB | cv2.IMREAD_REDUCED_GRAYSCALE_8,
}

# MAX_IMAGE_PIXELS is the limit here, and lies between Pillow's warning and its error.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageFile(NamedTuple):
    """A file's bytes and what its header says."""

    path: Path
    content: bytes
    size: Size  # when upright
    orientation: int  # EXIF's, 1-8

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
            with Image.open(io.BytesIO(content)) as header:
                width, height = header.size
                if width * height > MAX_IMAGE_PIXELS:
                    raise too_large
                # Not getexif(): it decodes a whole PNG, and heeds XMP, which OpenCV does not.
                exif = Image.Exif()
                exif.load(header.info.get("exif", b""))
                orientation = exif.get(ExifTags.Base.Orientation, 1)
        except Image.DecompressionBombError as error:
            raise too_large from error
        except (OSError, SyntaxError, ValueError) as error:
            raise UserError(f"{path}: the image is damaged, or not an image.") from error
        size = (height, width) if orientation in SIDEWAYS else (width, height)
        return cls(path, content, size, orientation)

    def decode(self, at_least: int | None = None) -> np.ndarray:
        """The pixels. With `at_least`, a JPEG may come smaller, down to that short side, sooner."""
        shrink = 1
        if at_least and self.content.startswith(b"\xff\xd8"):
            shrink = max(n for n in _DECODE_FLAGS if n == 1 or min(self.size) >= n * at_least)
        image = cv2.imdecode(np.frombuffer(self.content, np.uint8), _DECODE_FLAGS[shrink])
        if image is None:
            raise UserError(f"{self.path}: the image is damaged.")
        return image


def as_image(source: ImageSource) -> np.ndarray:
    """A file, a PIL image, or a uint8 array that is grey, RGB or RGBA."""
    if isinstance(source, str | os.PathLike):
        return ImageFile.open(Path(source).expanduser()).decode()
    if isinstance(source, Image.Image):
        source = ImageOps.exif_transpose(source)
        deep = source.mode.startswith("I")  # convert() would clip 16 bits instead of scaling
        source = (np.asarray(source) >> 8).astype(np.uint8) if deep else source.convert("RGB")
    image = np.atleast_3d(np.asarray(source))
    if image.dtype != np.uint8 or image.shape[2:] not in ((1,), (3,), (4,)) or not image.size:
        raise UserError(
            "An image should be a path, a PIL image or a uint8 array of (height, width, 3), "
            f"not {type(source).__name__} of {image.dtype} {np.asarray(source).shape}."
        )
    return image.repeat(3, axis=2) if image.shape[2] == 1 else image[..., :3]


def stretch(image: np.ndarray, side: int) -> np.ndarray:
    """Resize to a square without keeping the aspect ratio, as the paper does."""
    # Bilinear sampling alone skips pixels when it shrinks by more than half.
    while min(image.shape[:2]) >= 2 * side:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)
