import math

import numpy as np
import pytest
import torch

from yolo_lightning.grid import encode, split_prediction
from yolo_lightning.losses.paper import PaperLoss


def slow_iou(a, b):
    """Of two (centre x, centre y, width, height)."""
    width = min(a[0] + a[2] / 2, b[0] + b[2] / 2) - max(a[0] - a[2] / 2, b[0] - b[2] / 2)
    height = min(a[1] + a[3] / 2, b[1] + b[3] / 2) - max(a[1] - a[3] / 2, b[1] - b[3] / 2)
    shared = max(width, 0) * max(height, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared) if shared else 0.0


def slow_loss(output, images, s, b, coord, noobj):
    """Equation 3, cell by cell, straight from the boxes."""
    terms = dict.fromkeys(["centre", "size", "object", "no_object", "class"], output.sum() * 0)
    for n, (boxes, labels) in enumerate(images):
        cells = {}
        for (x0, y0, x1, y1), label in zip(boxes, labels, strict=True):
            x, y = (x0 + x1) / 2, (y0 + y1) / 2
            cell = min(int(y * s), s - 1), min(int(x * s), s - 1)
            cells.setdefault(cell, ((x, y, x1 - x0, y1 - y0), label))
        for row, column in np.ndindex(s, s):
            values, winner, add = output[n, row, column], None, []
            if (row, column) in cells:
                true, label = cells[row, column]
                guesses = [
                    ((column + x) / s, (row + y) / s, w * w, h * h)
                    for x, y, w, h, _ in values[: 5 * b].reshape(b, 5).tolist()
                ]
                overlaps = [slow_iou(guess, true) for guess in guesses]
                distances = [math.dist(guess, true) for guess in guesses]
                winner = np.argmax(overlaps) if max(overlaps) > 0 else np.argmin(distances)
                x, y, w, h, confidence = values[5 * winner : 5 * winner + 5]
                dx, dy = x - (true[0] * s - column), y - (true[1] * s - row)
                add += [
                    ("centre", coord * (dx**2 + dy**2)),
                    ("size", coord * ((w - true[2] ** 0.5) ** 2 + (h - true[3] ** 0.5) ** 2)),
                    ("object", (confidence - overlaps[winner]) ** 2),
                    *(("class", (p - int(c == label)) ** 2) for c, p in enumerate(values[5 * b :])),
                ]
            add += [("no_object", noobj * values[5 * j + 4] ** 2) for j in range(b) if j != winner]
            for name, value in add:
                terms[name] = terms[name] + value / 2 / len(images)
    return terms


def random_boxes(rng, case):
    count = 0 if case == "empty" else rng.integers(0, 5)
    centres, sizes = rng.uniform(0.2, 0.8, (count, 2)), rng.uniform(0.02, 0.4, (count, 2))
    if case == "colliding":
        centres[:] = centres[:1]
    if case == "last edge":
        centres[:, rng.integers(2)] = 1.0
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "case", ["empty", "plain", "colliding", "no overlap", "negative sizes", "last edge"]
)
def test_loss_and_gradient_equal_the_equation(case, seed):
    rng = np.random.default_rng(seed)
    s, b, c = (int(n) for n in rng.integers(1, [6, 4, 5]))
    coord, noobj = rng.uniform(0, 10), rng.uniform(0, 1)
    images = [
        (boxes := random_boxes(rng, case), rng.integers(c, size=len(boxes))) for _ in range(3)
    ]
    values = rng.normal(0.4, 0.4, (3, s, s, 5 * b + c)).astype(np.float32)
    for j in range(b):
        if case == "no overlap":
            values[..., 5 * j] += 3 * s
        if case == "negative sizes":
            values[..., 5 * j + 2 : 5 * j + 4] = -abs(values[..., 5 * j + 2 : 5 * j + 4])
    fast, slow = (torch.tensor(values, requires_grad=True) for _ in range(2))
    target = torch.from_numpy(np.stack([encode(*image, s) for image in images]))

    ours = PaperLoss(coord, noobj)(split_prediction(fast, b), target)
    expected = slow_loss(slow, images, s, b, coord, noobj)

    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5)
    sum(ours.values()).backward()
    sum(expected.values()).backward()
    torch.testing.assert_close(fast.grad, slow.grad, rtol=1e-4, atol=1e-5)


def test_loss_is_fp32_under_autocast():
    output, target = torch.rand(2, 3, 3, 12).bfloat16(), torch.rand(2, 3, 3, 6).round()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = PaperLoss()(split_prediction(output, 2), target)
    exact = PaperLoss()(split_prediction(output.float(), 2), target)
    torch.testing.assert_close(mixed, exact, rtol=0, atol=0)


def test_loss_never_reads_a_value_on_the_host():
    # Tensors on the meta device have no values, so any read or data-dependent shape raises.
    output = torch.empty(2, 7, 7, 30, device="meta", requires_grad=True)
    terms = PaperLoss()(split_prediction(output, 2), torch.empty(2, 7, 7, 6, device="meta"))
    sum(terms.values()).backward()
    assert output.grad.shape == output.shape
