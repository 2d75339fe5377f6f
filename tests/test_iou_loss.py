import math

import numpy as np
import pytest
import torch
from torchvision.ops import generalized_box_iou

from yolo_lightning.boxes import generalised_iou
from yolo_lightning.grid import bound, encode, split_prediction
from yolo_lightning.losses.iou import IouLoss


def test_generalised_iou_is_torchvisions():
    corners = torch.rand(2, 200, 2, 2, generator=torch.Generator().manual_seed(0))
    a, b = corners.sort(dim=2).values.flatten(2).double()
    assert generalised_iou(a, b) == pytest.approx(generalized_box_iou(a, b).diagonal(), abs=1e-5)


def test_the_terms_of_a_case_worked_by_hand():
    # In every cell a centred box of 0.25 × 0.25, with a confidence and classes of one half.
    output = torch.tensor([0.5, 0.5, 0, 0, 0, 0, 0]).expand(1, 2, 2, 7)
    target = encode(np.array([[0, 0, 0.5, 0.5]]), np.array([1]), 2)
    terms = IouLoss(3, 2)(bound(split_prediction(output, 1)), torch.from_numpy(target)[None])
    half = math.log(2)
    expected = {"box": 3 * (1 - 0.25), "object": half, "no_object": 2 * 3 * half, "class": half}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scale", [0, 1, 30, 1000])
def test_the_loss_and_its_gradient_stay_finite(scale):
    generator = torch.Generator().manual_seed(scale)
    output = (scale * torch.randn(2, 3, 3, 13, generator=generator)).requires_grad_()
    boxes = np.array([[0.1, 0.1, 0.11, 0.9], [0.5, 0.5, 1, 1]])
    targets = [encode(boxes[:n], np.arange(n), 3, reach=1.5) for n in (0, 2)]
    prediction = bound(split_prediction(output, 2))
    loss = sum(IouLoss()(prediction, torch.from_numpy(np.array(targets))).values())
    loss.backward()
    assert loss > 0 and loss.isfinite() and output.grad.isfinite().all()
