"""A data set that is opened again."""

import os
import shutil

import numpy as np
import pytest
from helpers import voc_xml, write, write_image, write_voc_folder

from yolo_lightning.data import cache
from yolo_lightning.data.custom import Custom
from yolo_lightning.data.samples import Request

DOG = ("dog", 9, 13, 40, 36)


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """Everything is cached, and this lists the times that files were read after all."""
    monkeypatch.setattr(cache, "SLOW", 0)
    monkeypatch.setattr(cache, "SETTLED", -1)
    monkeypatch.setattr(cache, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    calls, read = [], Custom.read
    monkeypatch.setattr(Custom, "read", lambda *given: calls.append(1) or read(*given))
    return calls


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data"
    for n in range(8):
        write_image(root / f"images/{n}.jpg", seed=n)
        write(root / f"labels/{n}.xml", voc_xml(*[DOG] * (n % 3), ("été", 1, 1, 9 + n, 9)))
    write_image(root / "images/empty.jpg", seed=9)
    write(root / "labels/empty.xml", voc_xml())
    return root


def plain(value):
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return type(value), [plain(each) for each in value]
    if isinstance(value, dict):
        return [(key, plain(each)) for key, each in value.items()]
    return plain(vars(value)) if hasattr(value, "__dataclass_fields__") else value


def afresh(root):
    class Uncached(Custom):
        pass

    return plain(Uncached(root=root, val_fraction=0.3).load())


def test_the_second_time_gives_the_same_without_reading(reads, root):
    first, second = (Custom(root=root, val_fraction=0.3, batch_size=n).load() for n in (1, 2))
    assert len(reads) == 1
    assert plain(first) == plain(second)
    repeats = [each.with_repeats for split in second.splits.values() for each in split]
    assert second.held_out and [len(each) for each in repeats if each] == [3, 3]


def keeping_size_and_time(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(path.read_text("utf-8").replace("dog", "cat"), "utf-8")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "label": lambda root: keeping_size_and_time(root / "labels/1.xml"),
    "image": lambda root: write_image(root / "images/1.jpg", seed=77),
    "removed": lambda root: (root / "labels/1.xml").unlink(),
    "renamed": lambda root: (root / "images").rename(root / "photos"),
    "split list": lambda root: write(root / "test.txt", "1\n2\n"),
}


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_seen(reads, root, tmp_path, change, linked):
    if linked:
        (root / "labels").rename(tmp_path / "elsewhere")
        (root / "labels").symlink_to(tmp_path / "elsewhere")
        (root / "loop").symlink_to(root)
    source = Custom(root=root, val_fraction=0.3)
    before = plain(source.load())
    CHANGES[change](root)
    assert before != plain(source.load()) == afresh(root)


def test_other_questions_get_their_own_answers(reads, root):
    source = Custom(root=root, val_fraction=0.3)
    held = {each.fingerprint for each in source.load().splits["val"]}
    assert held.isdisjoint(each.fingerprint for each in source.load(trained_on=held).splits["val"])
    assert list(source.load_as_given().splits) == ["train"]
    assert source.load_as_given(Request(images=False)).splits["train"][0].signature is None
    assert list(Custom(root=root, val_fraction=0).load().splits) == ["train"]


def test_what_cannot_be_watched_is_not_kept(reads, root, tmp_path, monkeypatch):
    Custom(root=root / "labels").load()  # its images are found beside it
    write(root / "labels/1.xml", "<broken")
    Custom(root=root).load()
    monkeypatch.setattr(cache, "SETTLED", 60)
    write_voc_folder(tmp_path / "just written")
    Custom(root=tmp_path / "just written").load()
    assert len(reads) == 3 and not (tmp_path / "cache").exists()


def test_a_damaged_or_unwritable_cache_does_no_harm(reads, root, tmp_path):
    source = Custom(root=root, val_fraction=0.3)
    wanted, rng = plain(source.load()), np.random.default_rng(0)
    (file,) = (tmp_path / "cache/data").iterdir()
    whole = file.read_bytes()
    for place in rng.integers(len(whole), size=10):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert plain(source.load()) == wanted
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file")
    assert plain(source.load()) == wanted


def test_only_the_latest_entries_stay(reads, root, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "KEPT", 2)
    for seed in range(4):
        Custom(root=root, split_seed=seed).load()
    assert len(list((tmp_path / "cache/data").iterdir())) == 2
