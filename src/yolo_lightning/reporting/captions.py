"""The captions of boxes, and places for them where they hide nothing."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yolo_lightning.reporting.fonts import default_font, font_for, has, legible

Colour = tuple[int, int, int]

MAX_CAPTIONS = 100  # that are tried in one image, which bounds the time
MAX_HIDDEN = 0.15  # of a large box, under all captions together

# A caption's left and top, as weights of the box's left, top, right and bottom and its own size.
_PLACES = np.array(
    [
        [(1, 0, 0, 0, 0, 0), (0, 1, 0, 0, 0, -1)],  # above
        [(0, 0, 1, 0, -1, 0), (0, 1, 0, 0, 0, -1)],  # above, ending at the right
        [(1, 0, 0, 0, 0, 0), (0, 1, 0, 0, 0, 0)],  # inside
        [(1, 0, 0, 0, 0, 0), (0, 0, 0, 1, 0, 0)],  # below
        [(0, 0, 1, 0, -1, 0), (0, 0, 0, 1, 0, 0)],  # below, ending at the right
        [(0, 0, 1, 0, 0, 0), (0, 1, 0, 0, 0, 0)],  # to the right
        [(1, 0, 0, 0, -1, 0), (0, 1, 0, 0, 0, 0)],  # to the left
    ]
)


def add_captions(
    image: np.ndarray, boxes: np.ndarray, captions: Sequence[str], colours: Sequence[Colour]
) -> None:
    """In place. Earlier captions choose first, and one that finds no room is left out."""
    height, width = image.shape[:2]
    text_size, count = max(10, max(height, width) // 50), len(boxes)
    # The boxes, then the captions so far, each with the pixels of it that may still be hidden.
    taken = np.vstack([boxes, np.zeros((min(count, MAX_CAPTIONS), 4), int)])
    visible = taken.clip(0, (width, height) * 2)
    areas = (visible[:, 2:] - visible[:, :2]).prod(axis=1)
    spare = (MAX_HIDDEN * areas - 2 * text_size**2).clip(0)  # none for a small box
    wanted = [n for n, caption in enumerate(captions) if caption]
    firsts = {colours[n]: n for n in reversed(wanted)}  # these explain the colours of the rest
    for index in [*dict.fromkeys(sorted(firsts.values()) + wanted)][:MAX_CAPTIONS]:
        tag = _tag(captions[index], colours[index], text_size)[:height, :width]
        size = np.array(tag.shape[1::-1])
        starts = (_PLACES @ np.append(boxes[index], size)).clip(0, (width, height) - size)
        low = np.maximum(starts[:, None], taken[:, :2])
        sides = np.maximum(np.minimum((starts + size)[:, None], taken[:, 2:]) - low, 0)
        hidden = sides[..., 0] * sides[..., 1]
        if (free := (hidden <= spare).all(axis=1)).any():
            x, y = starts[place := free.argmax()]
            image[y : y + size[1], x : x + size[0]] = tag
            spare -= hidden[place]
            taken[count], count = (x, y, x + size[0], y + size[1]), count + 1


@lru_cache(maxsize=512)
def _tag(caption: str, colour: Colour, size: int) -> np.ndarray:
    caption = legible(" ".join(caption.split()))[:100]
    own, default = font_for(caption) or default_font(), default_font()
    if own != default:
        size = max(size, 13)  # below that, the strokes of Chinese run together
    # A font for one script may have no digits, and Pillow draws with one font at a time.
    runs = [
        (_font(path, size), "".join(letters))
        for path, letters in groupby(
            caption, lambda each: own if own == default or has(own, each) else default
        )
    ]
    starts = np.cumsum([size // 4, *(font.getlength(text) for font, text in runs)])
    tall = size * 4 // 3 if own == default else size * 3 // 2  # for Thai's and Hindi's vowel marks
    tag = Image.new("RGB", (int(starts[-1]) + size // 4, tall), colour)
    for left, (font, text) in zip(starts, runs, strict=False):
        ImageDraw.Draw(tag).text((left, tall - size // 3), text, "black", font, anchor="ls")
    return np.asarray(tag)


@lru_cache(maxsize=32)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)
