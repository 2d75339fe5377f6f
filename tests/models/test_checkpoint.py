import errno
import os
from pathlib import Path

import pytest
import torch
from helpers import tiny_architecture

from yolo_lightning.errors import UserError
from yolo_lightning.models.checkpoint import load_network, snapshot, write_checkpoint
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.transfer import transfer

IMAGES = torch.randint(256, (4, 32, 32, 3), generator=torch.Generator().manual_seed(0)).byte()


def used_network(**settings):
    network = Yolo(tiny_architecture(batch_norm=True, **settings))
    network(IMAGES)  # moves the norms' statistics
    return network.eval()


@pytest.fixture
def path(tmp_path):
    write_checkpoint(tmp_path / "best.ckpt", snapshot(used_network()))
    return tmp_path / "best.ckpt"


def test_a_checkpoint_is_enough_by_itself(tmp_path):
    network = used_network(mean=(0.1, 0.2, 0.3), std=(1.0, 2.0, 3.0))
    write_checkpoint(tmp_path / "a.ckpt", snapshot(network))
    loaded = load_network(tmp_path / "a.ckpt")
    assert loaded.architecture == network.architecture
    torch.testing.assert_close(loaded(IMAGES), network(IMAGES), rtol=0, atol=0)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_checkpoint_is_named(path, share):
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(UserError, match=r"best\.ckpt: the file is cut short"):
        load_network(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format_version": 4}, "has format 4, and this release reads up to 3"),
        ({"state_dict": {}}, "not a yolo_lightning checkpoint"),
        ({"format_version": 1, "architecture": Path()}, "not a checkpoint"),  # needs unpickling
        ({"format_version": 1}, "do not agree"),
    ],
)
def test_other_files_are_refused(path, content, message):
    torch.save(content, path)
    with pytest.raises(UserError, match=message):
        load_network(path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_previous_file_whole(path):
    before = path.read_bytes()
    path.with_name(".best.ckpt.partial").symlink_to("/dev/full")
    with pytest.raises(UserError, match=f"best.ckpt: {os.strerror(errno.ENOSPC)}"):
        write_checkpoint(path, snapshot(used_network()))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_permission_error_is_not_swallowed(path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(UserError, match="Permission denied"):
        write_checkpoint(path, {})


@pytest.mark.parametrize(
    "head", [{}, {"head": {"name": "convolutional", "filters": 8}, "grid_size": 8}]
)
@pytest.mark.parametrize(
    "classes", [("dog", "cat"), ("bird", "dog", "ant", "cat"), ("dog",), ("a", "b")]
)
def test_other_classes_keep_the_boxes_and_the_old_classes_by_name(head, classes):
    source, network = used_network(**head), used_network(classes=classes, **head)
    said, before, after = transfer(source, network), source(IMAGES), network(IMAGES)
    torch.testing.assert_close(after[:3], before[:3])
    for label, name in enumerate(classes):
        alike = [
            torch.allclose(after.classes[..., label], before.classes[..., n], atol=1e-5)
            for n in (0, 1)
        ]
        assert alike == [name == "cat", name == "dog"]
        assert (name in said.partition("new classes: ")[2].split(", ")) == (not any(alike))


def test_another_grid_leaves_out_the_output_layer():
    assert transfer(used_network(), used_network(grid_size=4)).endswith("left out: head.output")


def test_norms_fold_into_a_network_without_them():
    source, network = used_network(mean=(0.0,) * 3, std=(1.0,) * 3), Yolo(tiny_architecture())
    expected = source(IMAGES)
    assert transfer(source, network).endswith("left out: none")
    torch.testing.assert_close(network.eval()(IMAGES), expected, rtol=1e-4, atol=1e-4)


def test_another_trunk_is_refused():
    with pytest.raises(UserError, match="its trunk is"):
        transfer(used_network(trunk={"name": "darknet", "layers": [[4, 3]]}), used_network())


def test_damage_anywhere_in_the_weights_is_noticed(path):
    whole = path.read_bytes()
    for start in range(len(whole) // 10, len(whole), len(whole) // 7):
        path.write_bytes(whole[:start] + bytes(500) + whole[start + 500 :])
        with pytest.raises(UserError, match=r"best\.ckpt: the file is cut short, damaged"):
            load_network(path)
