"""Boxes and their captions on an image."""

import colorsys
import io
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.metrics.operating_point import UNMATCHED, pair_up
from yolo_lightning.system.files import replacing
from yolo_lightning.system.names import printable

Colour = tuple[int, int, int]

_RIGHT, _WRONG, _MISSED = (90, 230, 120), (255, 105, 105), (255, 220, 70)


def class_colour(label: int) -> Colour:
    """Golden-ratio steps of hue keep neighbouring labels far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.6, 1)
    return int(255 * red), int(255 * green), int(255 * blue)


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    return draw_boxes(image, found.boxes, _captions(found), [class_colour(n) for n in found.labels])


def draw_against_truth(
    image: np.ndarray, found: Detections, true: Objects, min_iou: float
) -> np.ndarray:
    """Right detections in green, wrong ones in red, and the objects that were missed in yellow."""
    taken = pair_up(found, true, min_iou)
    right = np.append(true.labels, UNMATCHED)[taken] == found.labels
    missed = true[~true.difficult & ~np.isin(np.arange(len(true)), taken[right])]
    captions = [*_captions(found), *(f"missed {found.classes[n]}" for n in missed.labels)]
    colours = [*(_RIGHT if each else _WRONG for each in right), *[_MISSED] * len(missed)]
    return draw_boxes(image, np.vstack([found.boxes, missed.boxes]), captions, colours)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, captions: Sequence[str], colours: Sequence[Colour]
) -> np.ndarray:
    """A copy of the image, with the first box on top."""
    image = image.copy()
    height, width = image.shape[:2]
    text_size, line = max(10, max(height, width) // 50), max(1, round(max(height, width) / 400))
    rows = zip(boxes.round().astype(int).tolist(), captions, colours, strict=True)
    for (left, top, right, bottom), caption, colour in reversed(list(rows)):
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), colour, line)
        if caption:
            tag = _tag(caption, colour, text_size)[:height, :width]
            x = max(0, min(left, width - tag.shape[1]))
            y = max(0, min(top, height) - tag.shape[0])
            image[y : y + tag.shape[0], x : x + tag.shape[1]] = tag
    return image


def save_image(path: Path, image: np.ndarray) -> None:
    """In the format that the extension names."""
    kind = Image.registered_extensions()[path.suffix.lower()]
    options = {"JPEG": {"quality": 92}, "PNG": {"compress_level": 1}}.get(kind, {})
    with replacing(path, sync=False) as file:  # waiting for the disk would slow a folder down
        # Given a real file, Pillow writes past Python and misses a short write.
        content = io.BytesIO()
        Image.fromarray(image).save(content, kind, **options)
        file.write(content.getbuffer())


def _captions(found: Detections) -> list[str]:
    return [f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True)]


@lru_cache(maxsize=512)
def _tag(caption: str, colour: Colour, size: int) -> np.ndarray:
    font, caption = _font(size), printable(" ".join(caption.split()))[:100]
    tag = Image.new("RGB", (int(font.getlength(caption)) + size // 2, size * 4 // 3), colour)
    ImageDraw.Draw(tag).text((size // 4, tag.height / 2), caption, "black", font, anchor="lm")
    return np.asarray(tag)


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's, which has the accents and alphabets that OpenCV's and Pillow's lack."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return ImageFont.truetype(
        Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )
