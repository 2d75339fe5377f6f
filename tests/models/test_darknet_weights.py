import numpy as np
import pytest
import torch
from helpers import TINY
from torch.nn.functional import batch_norm, conv2d, leaky_relu, max_pool2d

from yolo_lightning.errors import UserError
from yolo_lightning.models import darknet_weights
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.darknet_weights import RELEASES, Release
from yolo_lightning.models.network import Yolo

TRUNK = [[4, 3, 8, True], [4, 1, 4, True]]  # 448 px to 4×4


@pytest.mark.parametrize("floats", RELEASES)
def test_each_release_has_the_floats_of_its_network(floats, monkeypatch):
    release = RELEASES[floats][1]
    monkeypatch.setattr("torch.nn.utils.skip_init", lambda layer, *sizes: layer(*sizes))
    with torch.device("meta"):
        network = Yolo(release.architecture())
    stored = darknet_weights._in_file_order(network if release.head else network.trunk, False)
    assert sum(tensor.numel() for tensor in stored) + release.classifier == floats


def darknet(image, take, norm, transposed):
    """Darknet's forward pass for TRUNK, a locally connected layer and an FC layer."""
    x = image / 255 if norm else image / 127.5 - 1
    for filters, size, stride, _ in TRUNK:
        bias = take(filters)
        scale, mean, variance = (take(filters) for _ in range(3)) if norm else [None] * 3
        x = conv2d(
            x, take(filters, x.shape[1], size, size), None if norm else bias, stride, size // 2
        )
        x = batch_norm(x, mean, variance, scale, bias) if norm else x
        x = max_pool2d(leaky_relu(x, 0.1), 2, ceil_mode=True)
    bias, weights, padded = (
        take(2, 4, 4),
        take(4, 4, 2, 4, 3, 3),
        torch.nn.functional.pad(x[0], [1] * 4),
    )
    x = bias.clone()
    for row, column in np.ndindex(4, 4):
        x[:, row, column] += (
            weights[row, column] * padded[:, row : row + 3, column : column + 3]
        ).sum((1, 2, 3))
    bias, matrix = take(1470), take(32, 1470).T if transposed else take(1470, 32)
    classes, confidences, boxes = (matrix @ leaky_relu(x, 0.1).flatten() + bias).split(
        [980, 98, 392]
    )
    return boxes.view(7, 7, 2, 4), confidences.view(7, 7, 2), classes.view(7, 7, 20)


@pytest.mark.parametrize(
    ("header", "norm"),
    [([0, 1, 0, 99], True), ([0, 2, 0, 99, 0], True), ([981668463, 1063675494, 0, 99], False)],
)
def test_a_file_computes_what_darknet_would(tmp_path, monkeypatch, header, norm):
    generator, written = torch.Generator().manual_seed(0), []

    def take(*shape):
        written.append(torch.rand(shape, generator=generator) + (0.5 if len(shape) == 1 else -0.5))
        return written[-1]

    image = torch.randint(256, (1, 3, 448, 448), generator=generator)
    boxes, confidences, classes = darknet(image, take, norm, header[0] > 1000)
    values = torch.cat([tensor.flatten() for tensor in written]).numpy()
    (tmp_path / "a.weights").write_bytes(np.array(header, "<i4").tobytes() + values.tobytes())
    monkeypatch.setitem(RELEASES, len(values), ("test", Release(TRUNK, [[], [], 2], norm)))

    ours = load_network(tmp_path / "a.weights")(image.permute(0, 2, 3, 1).byte())

    ours = torch.cat([ours.offsets, ours.root_sizes], -1)[0], ours.confidences[0], ours.classes[0]
    torch.testing.assert_close(ours, (boxes, confidences, classes), rtol=1e-3, atol=1e-4)


def test_a_wrong_size_is_refused_with_both_sizes(tmp_path):
    with (tmp_path / "a.weights").open("wb") as file:
        file.truncate(108_399_812)
    with pytest.raises(UserError, match=r"has 108,399,812 bytes.* yolov1-tiny, needs 108,399,816"):
        load_network(tmp_path / "a.weights")


def test_a_trunk_starts_a_training_but_detects_nothing(
    command, refusal, tmp_path, monkeypatch, capsys
):
    floats = 4 * 27 + 4 * 4 + 2 * 4 * 4
    (tmp_path / "t.weights").write_bytes(bytes(16) + np.full(floats, 0.1, "<f4").tobytes())
    monkeypatch.setitem(RELEASES, floats, ("test", Release(TRUNK, None, True)))
    assert "is a trunk" in refusal("predict", "checkpoint=t.weights", "source=.")
    settings = f"model.trunk.layers={TRUNK}", "model.batch_norm=false", "allow_scratch=false"
    command("train", *TINY, *settings, "init_from=t.weights")
    assert "loaded 2 layers; left out: head.convolutions.0.conv" in capsys.readouterr().out
