import numpy as np
import pytest
import torch
from helpers import tiny_architecture

from yolo_lightning.errors import UserError
from yolo_lightning.grid import encode
from yolo_lightning.losses.paper import PaperLoss
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.heads.convolutional import Cells
from yolo_lightning.models.layers import Conv, ConvBlock
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.pooling import MaxPool

MODELS = {
    "fast_yolo": ({"name": "darknet", "layers": "fast_yolo"}, "fast_yolo"),
    "yolo": ({"name": "darknet", "layers": "yolo"}, "yolo"),
    "vgg16": ({"name": "timm", "model": "vgg16.tv_in1k"}, "yolo"),
    "resnet18": ({"name": "timm", "model": "resnet18.a1_in1k"}, "yolo"),
}


def network(name, **settings):
    trunk, head = MODELS[name]
    head = {"name": "connected", "layers": head}
    return Yolo(Architecture(trunk=trunk, head=head, classes=tuple("abcdefghij" * 2), **settings))


@pytest.mark.parametrize(
    ("name", "count"), [("fast_yolo", 45_089_374), ("yolo", 271_703_550), ("vgg16", 259_296_510)]
)
def test_parameter_counts_are_the_papers(name, count):
    assert sum(each.numel() for each in network(name).parameters()) == count


@pytest.mark.parametrize("name", MODELS)
def test_training_steps_lower_the_loss(name):
    torch.manual_seed(0)
    model = network(name, image_size=32, calm_start=True, dropout=0)
    images = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    target = torch.from_numpy(encode(np.array([[0.1, 0.2, 0.7, 0.9]]), np.array([3]), 7))
    optimizer = torch.optim.SGD(model.parameters(), 1e-2, fused=True)
    losses = []
    for _ in range(3):
        loss = sum(PaperLoss()(model(images), torch.stack([target, target])).values())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2)
        optimizer.step()
        losses.append(loss.item())
    assert losses[0] > losses[1] > losses[2]


@pytest.mark.parametrize("trunk", ["test_convnext", "test_vit", "test_mambaout"])
def test_any_timm_trunk_fits_any_grid(trunk):
    settings = {"image_size": 96, "grid_size": 5, "boxes_per_cell": 3}
    model = Yolo(tiny_architecture(trunk={"name": "timm", "model": trunk}, **settings))
    assert model(torch.zeros(2, 96, 96, 3, dtype=torch.uint8)).offsets.shape == (2, 5, 5, 3, 2)
    features = model.trunk(torch.zeros(1, 3, 96, 96))
    assert features.shape[2] == features.shape[3] != features.shape[1]


def test_pixels_are_normalised_by_channel():
    model = Yolo(tiny_architecture(mean=(0.1, 0.2, 0.3), std=(0.5, 0.25, 2.0)))
    seen = []
    model.trunk.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.tensor([255, 51, 0], dtype=torch.uint8).expand(1, 32, 32, 3))
    assert seen[0][0, :, 5, 9].tolist() == pytest.approx([1.8, 0, -0.15], abs=1e-6)


def test_pooling_before_the_activation_changes_nothing():
    block, x = ConvBlock(3, Conv(4, 3, pool=True), batch_norm=False), torch.randn(2, 3, 7, 7)
    assert torch.equal(block(x), block.pool(torch.nn.functional.leaky_relu(block.conv(x), 0.1)))


@pytest.mark.parametrize(
    "trunk", [{"name": "nothing"}, {"name": "timm", "model": "hf-hub:someone/something"}]
)
def test_a_plain_name_cannot_point_outside_the_package(trunk):
    with pytest.raises(UserError, match="has no"):
        Yolo(tiny_architecture(trunk=trunk))


@pytest.mark.parametrize("trunk", ["test_resnet", "test_convnext"])
@pytest.mark.parametrize(("side", "grid"), [(64, 2), (64, 6), (64, 5), (80, 5), (96, 2)])
def test_the_convolutional_head_fits_any_input_and_grid(trunk, side, grid):
    parts = {
        "trunk": {"name": "timm", "model": trunk, "passthrough": True},
        "head": {"name": "convolutional", "filters": 8},
    }
    model = Yolo(tiny_architecture(**parts, image_size=side, grid_size=grid))
    assert model(torch.zeros(2, side, side, 3, dtype=torch.uint8)).classes.shape == (
        2,
        grid,
        grid,
        2,
    )


def test_a_position_predicts_the_cells_that_it_covers():
    cells = Cells(2, (4, 4, 3))(
        torch.arange(4.0).view(1, 1, 2, 2) * 100 + torch.arange(12)[:, None, None]
    )
    assert cells[0, 2, 1].tolist() == [203, 204, 205]  # position (1, 0), and its second cell
    assert cells[0, 1, 2].tolist() == [106, 107, 108]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("side", [4, 5])
def test_the_lean_pool_equals_torchs(layout, side):
    torch.manual_seed(side)
    x = torch.randn(2, 3, side, side).to(memory_format=layout).requires_grad_()
    ours, theirs = MaxPool()(x), torch.nn.MaxPool2d(2, ceil_mode=True)(x)
    gradients = (torch.autograd.grad(each.square().sum(), x)[0] for each in (ours, theirs))
    assert torch.equal(ours, theirs) and torch.equal(*gradients)
