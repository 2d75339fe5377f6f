"""The validation split that is taken from train, and the near-copies that it keeps together."""

import io
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pytest
from helpers import objects, voc_xml, write, write_image
from PIL import Image

from yolo_lightning.data import near_copies
from yolo_lightning.data.class_folders import ClassFolders
from yolo_lightning.data.custom import Custom
from yolo_lightning.data.hold_out import format1_hold_out, hold_out, with_validation
from yolo_lightning.data.near_copies import near_copy_groups, signature_of
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import DataSet, Request, Sample
from yolo_lightning.data.shapes import Scene, Shapes
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError

SIZE = 96, 64


def photo(seed, size=SIZE):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, size[0] // 16, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def frames(seed, count):
    """A camera that pans by a pixel a frame."""
    scene = photo(seed, (SIZE[0] + count, SIZE[1]))
    return [scene[:, left : left + SIZE[0]] for left in range(count)]


def sample(name, image=None, labels=(0,)):
    boxes = objects(*((label, 1, 1, 9, 9) for label in labels))
    signature = b"" if image is None else signature_of(image)
    return Sample(str(name), SIZE, boxes, digest=f"{name:<8}".encode(), signature=signature)


def held(samples, fraction=0.1, seed=0, trained_on=(), problems=None):
    problems = Problems() if problems is None else problems
    chosen = hold_out(samples, fraction, seed, problems, trained_on)
    return [each.name for each in samples if each.fingerprint in chosen]


def save(root, name, image, label="cat"):
    write(root / f"{name}.xml", voc_xml((label, 2, 2, 20, 20), size=None))
    Image.fromarray(image).save(root / f"{name}.jpg")


def names(data):
    return {split: [each.name for each in samples] for split, samples in data.splits.items()}


def reencoded(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=30)
    return np.array(Image.open(file))


EDITS = {
    "re-encoded": reencoded,
    "resized": lambda image: cv2.resize(image, (50, 50)),
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.2, beta=20),
    "shifted": lambda image: cv2.copyMakeBorder(image[:, 2:], 0, 0, 0, 2, cv2.BORDER_REPLICATE),
    "cropped": lambda image: image[2:-2, 3:-3],
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "turned": np.rot90,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("all_pairs", [1000, 0], ids=["all pairs", "trees"])
def test_edited_copies_join_their_original_alone(monkeypatch, edit, all_pairs):
    monkeypatch.setattr(near_copies, "ALL_PAIRS", all_pairs)
    originals = [sample(f"a{n}", photo(n)) for n in range(300)]
    copies = [sample(f"b{n}", EDITS[edit](photo(n))) for n in range(20)]
    groups = near_copy_groups(originals + copies)
    assert len(set(groups[:300])) == 300
    assert groups[300:].tolist() == groups[:20].tolist()


def test_the_search_grows_linearly_and_follows_a_long_video(monkeypatch):
    monkeypatch.setattr(near_copies, "ALL_PAIRS", 0)
    video = [sample(n, frame) for n, frame in enumerate(frames(0, 2048))]
    small, large = (
        sum(cosines.size for *_, cosines in near_copies._compare(part))
        for part in (video[:512], video)
    )
    assert large / small == pytest.approx(4, rel=0.05)
    assert len(set(near_copy_groups(video))) == 1


def test_a_sudden_move_does_not_split_a_video():
    video = [sample(n, frame) for n, frame in enumerate(frames(0, 60)) if not 25 < n < 32]
    assert len(set(near_copy_groups(video))) == 1
    assert len(set(near_copy_groups(video[25:27]))) == 2, "alone, they are just similar photos"


def test_pages_with_one_layout_and_blank_images_stay_apart():
    def page(seed):
        image = np.full((128, 128, 3), 250, np.uint8)
        for line, length in enumerate(np.random.default_rng(seed).integers(40, 50, 6)):
            image[20 + 9 * line, 10:length] = 0
        return image

    assert near_copy_groups([]).tolist() == []
    black = np.zeros((8, 8, 3), np.uint8)
    images = page(0), page(0) + 5, page(1), black, black + 90
    assert near_copy_groups([*map(sample, range(5), images)]).tolist() == [0, 0, 1, 2, 3]


def test_roboflow_siblings_are_known_by_name_unless_it_is_generic():
    siblings = [replace(sample(n), name=f"{n // 3}_jpg.rf.{n}") for n in range(30)]
    uploads = [replace(sample(n), name=f"image_jpg.rf.{n}") for n in range(30, 50)]
    assert near_copy_groups(siblings + uploads).tolist() == [
        *(n // 3 for n in range(30)),
        *range(10, 30),
    ]
    assert len(set(near_copy_groups(uploads))) == 20


def test_a_folder_of_clips_gives_up_whole_clips_whatever_is_requested(tmp_path):
    for clip in range(20):
        for n, frame in enumerate(frames(clip, 3)):
            save(tmp_path, f"{n}_{clip}", frame, ("cat", "dog")[clip % 2])
    source = Custom(root=tmp_path)
    whole = names(source.load())
    clips = Counter(int(name[2:]) for name in whole["val"])
    assert [*clips.values()] == [3, 3] and {clip % 2 for clip in clips} == {0, 1}
    for split in "train", "val", "auto", None:
        for images in True, False:
            assert names(source.load(Request(split, images))) == whole
    assert names(source.load_as_given()) == {"train": sorted(whole["train"] + whole["val"])}


def test_labels_without_their_images_are_not_held_out(tmp_path):
    for n in range(5):
        write(tmp_path / f"{n}.xml", voc_xml(("cat", 2, 2, 20, 20)))
    data = Custom(root=tmp_path).load(Request(images=False))
    assert (names(data), data.problems) == ({"train": [*"01234"]}, [])


def test_copies_across_the_owners_splits_are_counted(tmp_path):
    for n in range(4):
        save(tmp_path, f"train/{n}_jpg.rf.a", photo(n))
    save(tmp_path, "valid/mirrored", np.fliplr(photo(0)))
    save(tmp_path, "valid/resized", cv2.resize(photo(1), (64, 64)))
    save(tmp_path, "valid/new", photo(8))
    save(tmp_path, "test/same", photo(2))
    save(tmp_path, "test/3_jpg.rf.b", photo(9))
    notes = Custom(root=tmp_path).load().problems.notes()
    assert [note.split(" (")[0] for note in notes] == [
        "near-copies in both train and val: 2",
        "near-copies by Roboflow name in both train and test: 1",
        "duplicate images in both train and test: 1",
    ]
    assert f"mirrored.jpg looks like {tmp_path / 'train' / '0_jpg.rf.a.jpg'}" in notes[0]


def test_class_folders_keep_near_copies_together(tmp_path):
    for n in range(40):
        write_image(tmp_path / "ab"[n // 20] / f"{n}.png", (64 + n % 2, 48), seed=n // 2)
    val = names(ClassFolders(root=tmp_path).load())["val"]
    assert [*Counter(int(name) // 2 for name in val).values()] == [2, 2]


@pytest.mark.parametrize(("count", "wanted"), [(2, 1), (48, 5), (60, 6)])
def test_small_sets_hold_out_the_fraction_with_every_class(count, wanted):
    samples = [sample(n, labels=[n % 4 * (n < 8 < count)]) for n in range(count)]
    for seed in range(20):
        val = [samples[int(name)] for name in held(samples, seed=seed)]
        assert len(val) == wanted
        assert len({each.objects.labels[0] for each in val}) == min(4, wanted)


def test_the_last_images_of_a_class_stay_in_train():
    samples = [sample(n) for n in range(8)] + [sample("only", labels=[0, 1])]
    samples += [sample(f"pair{n}", photo(0), [2]) for n in range(2)]
    for seed in range(10):
        assert [name.isdigit() for name in held(samples, 0.6, seed)] == [True] * 7


def test_many_classes_do_not_swell_the_hold_out():
    assert len(held([sample(n, labels=[n // 2]) for n in range(60)])) == 7


def test_large_sets_keep_their_first_split_and_added_files_move_nothing():
    samples = [sample(n) for n in range(3000)]
    before = held(samples[:2500])
    earlier = format1_hold_out(samples[:2500], 0.1, 0)
    assert before == [each.name for each in samples if each.fingerprint in earlier]
    assert held(samples)[: len(before)] == before != held(samples[:2500], seed=1)


def test_large_groups_are_held_out_no_more_often_than_single_images():
    samples = [sample(n) for n in range(200)] + [sample(f"v{n}", photo(0)) for n in range(10)]
    assert sum("v0" in held(samples, seed=seed) for seed in range(50)) <= 10


def test_the_first_formats_hold_out_stays_as_it_was():
    samples = [Sample(str(n), (1, 1), None, digest=b"%d" % n) for n in range(60)]
    assert {int(bytes.fromhex(each)) for each in format1_hold_out(samples, 0.1, 0)} == {44, 46, 15}
    assert [len(format1_hold_out(samples[:2], each, 0)) for each in (0, 0.001, 0.999)] == [0, 1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_single_video_gives_up_a_run_of_frames(seed):
    video = [sample(f"f{n}", frame) for n, frame in enumerate(frames(0, 120))]
    val = held(video[::-1], seed=seed, problems=(problems := Problems()))
    numbers = sorted(int(name[1:]) for name in val)
    assert numbers == [*range(numbers[0], numbers[0] + 12)]
    assert {kind[:41] for kind, _ in problems} == {"held-out images with a near-copy in train"}
    assert 2 <= len(problems) < 12, "those at the run's ends"


def test_a_fixed_camera_keeps_roboflow_siblings_together():
    samples = [replace(sample(n, photo(0)), name=f"{n // 3}_jpg.rf.{n}") for n in range(60)]
    val = held(samples, problems=(problems := Problems()))
    assert [*Counter(name.split("_")[0] for name in val).values()] == [3, 3]
    assert len(problems) == 6


def test_a_few_videos_stay_whole_unless_each_is_a_class():
    def videos(classes):
        return [sample(f"{n // 20}_{n}", photo(n // 20), [n // 20 % classes]) for n in range(60)]

    val = held(videos(1), problems=(problems := Problems()))
    assert [*Counter(name[0] for name in val).values()] == [20]
    assert problems[0].message == "20 of 60 images"
    assert Counter(name[0] for name in held(videos(3))) == {"0": 2, "1": 2, "2": 2}


def test_learnt_images_and_their_near_copies_are_not_held_out():
    samples = [sample(n, photo(n % 30)) for n in range(60)]
    learnt = [each.fingerprint for each in samples]
    val = held(samples, trained_on=learnt[:26])
    assert len(val) == 6 and all(int(name) % 30 >= 26 for name in val)
    assert held(samples, trained_on=learnt[:29]) == ["29", "59"]
    assert held(samples, trained_on=learnt) == held(samples)


def test_with_validation_moves_samples_in_order():
    a, b, c, d = map(sample, "abcd")
    data = DataSet("", ("cat",), {"train": [a, b, c], "test": [d]})
    moved = with_validation(data, [c.fingerprint, a.fingerprint])
    assert [*names(moved).items()] == [("train", ["b"]), ("val", ["a", "c"]), ("test", ["d"])]
    assert moved.held_out and with_validation(data, [d.fingerprint]) is data


@pytest.mark.parametrize("seed", range(40))
def test_properties_of_any_hold_out(seed):
    rng = np.random.default_rng(seed)
    fraction, scenes = rng.choice([0.05, 0.1, 0.3, 0.5]), {}
    for scene in range(rng.integers(20, 80)):
        labels = rng.choice(4, rng.integers(3), p=[0.6, 0.3, 0.07, 0.03])
        for n in range(rng.choice([1, 1, 1, 2, 3])):
            scenes[sample(f"{scene}_{n}", photo(scene), labels)] = scene
    chosen = hold_out([*scenes], fraction, seed, Problems())
    val = [each for each in scenes if each.fingerprint in chosen]
    train = [each for each in scenes if each.fingerprint not in chosen]

    assert {scenes[each] for each in val}.isdisjoint(scenes[each] for each in train)
    assert len(val) == pytest.approx(fraction * len(scenes), rel=0.25, abs=2.5)
    learnt = {label for each in train for label in each.objects.labels}
    assert all(learnt.issuperset(each.objects.labels) for each in val)
    other = [
        replace(
            each,
            name=str(n),
            objects=replace(each.objects, labels=3 - each.objects.labels),
        )
        for n, each in enumerate(rng.permutation([*scenes]))
    ]
    assert hold_out(other, fraction, seed, Problems()) == chosen


class Own(DataSource):
    splits: Any

    def read(self, request):
        return DataSet("mine", ("cat",), self.splits)


@dataclass(frozen=True, eq=False)
class InMemory(Sample):
    pixels: Any = None

    def read(self, at_least=None):
        return self.pixels


BOX = objects((0, 1, 1, 9, 9))


def test_a_users_files_get_the_digests_that_a_folders_do(tmp_path):
    for n in range(20):
        save(tmp_path, n, photo(n // 2) // (1 + n % 2))
    shutil.copy(tmp_path / "0.jpg", tmp_path / "1.jpg")
    folder = Custom(root=tmp_path).load_as_given().splits["train"]
    source = Own(splits={"train": [Sample(each.name, SIZE, BOX, each.path) for each in folder]})
    own = source.load_as_given().splits["train"]
    assert [(s.digest, s.signature) for s in own] == [(s.digest, s.signature) for s in folder]
    assert names(source.load()) == names(Custom(root=tmp_path).load())
    assert names(source.load(Request(images=False))) == names(source.load())
    assert source.load_as_given(Request(images=False)).splits["train"][0].digest == b""


@pytest.mark.parametrize("video", [None, "video.mp4"])
def test_a_users_own_reader_is_known_by_its_pixels(tmp_path, video):
    path = video and write(tmp_path / video, "one file for all frames")
    images = [photo(n // 2) // (1 + n % 2) for n in range(20)]
    samples = [InMemory(str(n), SIZE, BOX, path, pixels=each) for n, each in enumerate(images)]
    data = Own(splits={"train": samples}).load()
    first, second = data.splits["val"]
    assert int(first.name) // 2 == int(second.name) // 2
    assert type(first) is InMemory and first.read() is images[int(first.name)]
    assert len({each.digest for part in data.splits.values() for each in part}) == 20


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"valid": []}, "Own.read: the split 'valid' is not one of train, val, test"),
        ({"train": [sample("a", labels=[1])]}, "a has the label 1, .* numbered 0 to 0"),
        ({"train": [sample("a", labels=[-1])]}, "a has the label -1"),
        ({"train": ["a.jpg"]}, "train should hold Samples"),
        ({"train": [Sample("a", SIZE, replace(BOX, labels=[0]))]}, "a needs NumPy arrays"),
        ({"train": [Sample("a", SIZE, BOX)]}, "a: a Sample needs a pathlib.Path, or a read"),
        ({"train": [InMemory("a", SIZE, BOX, pixels=photo(0) / 255)]}, "a: read.* uint8"),
        ({"train": [InMemory("a", (64, 96), BOX, pixels=photo(0))]}, r"a: .* are \(96, 64\)"),
    ],
)
def test_unusable_data_from_a_user_is_named(splits, message):
    with pytest.raises(UserError, match=message):
        Own(splits=splits).load().problems.raise_errors()


def test_shapes_keep_their_digests_and_are_not_painted(monkeypatch):
    monkeypatch.setattr(Scene, "read", None)
    data = Shapes(train_images=40, val_images=0, test_images=1).load()
    assert [len(part) for part in data.splits.values()] == [36, 4, 1]
    assert data.splits["test"][0].fingerprint == "bc1a4de8807a99ec"
