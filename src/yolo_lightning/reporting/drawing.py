"""Boxes and their captions on an image."""

import colorsys
import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from yolo_lightning.boxes import Detections
from yolo_lightning.reporting.captions import Colour, add_captions
from yolo_lightning.reporting.fonts import class_labels
from yolo_lightning.system.files import replacing


def class_colour(label: int) -> Colour:
    """Golden-ratio steps of hue keep neighbouring labels far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.6, 1)
    return int(255 * red), int(255 * green), int(255 * blue)


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    colours = [class_colour(label) for label in found.labels.tolist()]
    return draw_boxes(image, found.boxes, captions_of(found), colours)


def captions_of(found: Detections) -> list[str]:
    names = class_labels(found.classes)
    return [f"{names[n]} {score:.2f}" for n, score in zip(found.labels, found.scores, strict=True)]


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, captions: Sequence[str], colours: Sequence[Colour]
) -> np.ndarray:
    """A copy of the image. The first box is on top, and has the first choice for its caption."""
    image, longer = image.copy(), max(image.shape[:2])
    pixels = boxes.reshape(-1, 4).clip(-longer, 2 * longer).round().astype(int)
    for (left, top, right, bottom), colour in [*zip(pixels.tolist(), colours, strict=True)][::-1]:
        line = min(round(longer / 400), min(right - left, bottom - top) // 12)  # thin if small
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), colour, max(1, line))
    add_captions(image, pixels, captions, colours)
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
