"""Reading images, and the one preprocessing that every network input goes through.

An image in memory is upright RGB, uint8, (height, width, 3).
"""

import io
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from yolo_lightning.boxes import Size
from yolo_lightning.errors import UserError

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


def stretch(image: np.ndarray, side: int) -> np.ndarray:
    """Resize to a square without keeping the aspect ratio, as the paper does."""
    # Bilinear sampling alone skips pixels when it shrinks by more than half.
    while min(image.shape[:2]) >= 2 * side:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)
