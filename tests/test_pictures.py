"""Captions, names in any script, and the colours of curves."""

from contextlib import contextmanager
from itertools import combinations

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from helpers import detections, write
from matplotlib import font_manager

from yolo_lightning.reporting import captions, curves, fonts
from yolo_lightning.reporting.drawing import draw_boxes, draw_detections
from yolo_lightning.reporting.figures import figure
from yolo_lightning.system.run_folder import RunFolder

# In pairs that sound alike, or differ only in a mark.
NAMES = "马", "码", "고양이", "강아지", "कल", "काल", "ข้าว", "ขาว"


def write_font(path, letters):
    """Each letter is a bar of its own height. There are no digits and no space."""
    glyphs = {}
    for number, name in enumerate([".notdef", *(f"g{ord(each)}" for each in letters)]):
        pen, top = TTGlyphPen(None), 100 + 45 * number
        pen.moveTo((100, 0))
        for point in (100, top), (700, top), (700, 0):
            pen.lineTo(point)
        pen.closePath()
        glyphs[name] = pen.glyph()
    font = FontBuilder(1000)
    font.setupGlyphOrder([*glyphs])
    font.setupCharacterMap({ord(each): f"g{ord(each)}" for each in letters})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (800, 100)))
    font.setupHorizontalHeader(ascent=1000, descent=-200)
    font.setupNameTable({"familyName": path.stem, "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


@pytest.fixture(params=[False, True], ids=["no font", "a font"])
def has_font(request, monkeypatch, tmp_path):
    letters = sorted({*"".join(NAMES)})
    files = [str(write(tmp_path / "Sans.ttf", "damaged"))]
    files.append(write_font(tmp_path / "LastResort.ttf", letters))
    files += [write_font(tmp_path / "Bars.ttf", letters)] * request.param
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    caches = fonts._installed, fonts.font_for, fonts._class_labels, captions._tag
    for each in caches:
        each.cache_clear()
    yield request.param
    for each in caches:
        each.cache_clear()


def test_names_in_any_script_are_told_apart(has_font, tmp_path):
    labels = fonts.class_labels(NAMES)
    assert labels[:3] == ([*NAMES[:3]] if has_font else ["Ma #0", "Ma #1", "GoYangI"])
    image, box = np.zeros((200, 1000, 3), np.uint8), np.array([[10, 90, 60, 150]])
    drawn = [draw_boxes(image, box, [label], [(255, 255, 255)]) for label in labels]
    assert not any(np.array_equal(*pair) for pair in combinations(drawn, 2))

    for label in labels:
        with figure(1.5, 0.5, tmp_path / f"plots/{label}.png") as drawing:
            drawing.text(0, 0.2, label, fontsize=20)
    assert len({path.read_bytes() for path in tmp_path.glob("plots/*")}) == len(NAMES)


def test_long_names_stay_distinct():
    labels = fonts.class_labels(("cat", "x" * 30 + "a", "x" * 30 + "b"), 4)
    assert labels == ["cat", "xxx… #1", "xxx… #2"]


@pytest.mark.parametrize("seed", range(10))
def test_captions_hide_no_small_object_and_little_of_a_large_one(seed):
    rng = np.random.default_rng(seed)
    corners, sizes = rng.integers(0, 300, (60, 2)), rng.integers(4, 25, (60, 2))
    boxes = np.hstack([corners, corners + sizes * rng.choice([1, 4], (60, 1))])
    image = np.zeros((400, 400, 3), np.uint8)
    captions.add_captions(image, boxes, ["cat 0.90"] * 60, [(255, 255, 255)] * 60)
    assert image.any()
    for left, top, right, bottom in boxes:
        hidden = image[top:bottom, left:right].any(axis=2)
        assert hidden.mean() <= (0 if hidden.size < 1000 else captions.MAX_HIDDEN)


def test_a_caption_moves_out_of_the_way():
    image, names = np.zeros((200, 200, 3), np.uint8), ("cat",)
    alone = draw_detections(image, detections((0, 0.9, 50, 100, 60, 110), classes=names))
    assert alone[90:99, 52:58].any() and not alone[112:].any()
    stacked = detections((0, 0.9, 50, 100, 60, 110), (0, 0.8, 50, 88, 60, 100), classes=names)
    both = draw_detections(image, stacked)
    assert not both[90:98, 52:58].any() and both[112:].any() and both[:86].any()


def test_a_rare_class_gets_its_caption_before_the_many():
    image, red, blue = np.zeros((200, 200, 3), np.uint8), (255, 0, 0), (0, 0, 255)
    boxes = np.array([[50, 100, 60, 110]] * 9)
    captions.add_captions(image, boxes, ["cell"] * 9, [red] * 8 + [blue])
    assert (image == blue).all(axis=2).any()


def test_train_and_val_keep_their_colours(monkeypatch, tmp_path):
    seen = []

    @contextmanager
    def watched(*_):
        with figure(1, 1) as drawing:
            yield drawing
        seen.append({line.get_label(): line.get_color() for line in drawing.axes[0].lines})

    monkeypatch.setattr(curves, "figure", watched)
    for columns in "train/loss,val/loss", "val/loss,train/loss", "val/loss,val/map":
        write(tmp_path / "metrics.csv", f"step,{columns}\n1,2,3\n")
        curves.plot_learning_curves(RunFolder(tmp_path), "map", "mAP")
    assert seen == [{"train": "C0", "val": "C1"}] * 2 + [{"val": "C1"}]
