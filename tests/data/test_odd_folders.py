"""Folders with the oddities of real data sets. The usual box is (8, 12, 40, 36)."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers import voc_xml, write, write_image
from PIL import Image

import yolo_lightning
from yolo_lightning.data.custom import Custom
from yolo_lightning.data.identity import DataRecord
from yolo_lightning.data.samples import Request
from yolo_lightning.errors import UserError

BOX, LINE = [8, 12, 40, 36], "0 0.375 0.5 0.5 0.5"
XML = voc_xml(("dog", 9, 13, 40, 36))


def yolo(root, names="abcd", line=LINE, suffix="jpg"):
    for name in names:
        write_image(root / "images" / f"{name}.{suffix}")
        write(root / "labels" / f"{name}.txt", line)
    return root


def coco(path, *files, **entry):
    box = {"category_id": 1, "bbox": [8, 12, 32, 24]} | entry
    content = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(files)],
        "annotations": [{"image_id": n} | box for n in range(len(files))],
        "categories": [{"id": 1, "name": "dog"}],
    }
    write(path, json.dumps(content))


def load(root, **settings):
    data = Custom(root=root, **{"val_fraction": 0} | settings).load()
    data.problems.raise_errors()
    return data


def counts(data):
    return {k: (len(v), sum(len(each.objects) for each in v)) for k, v in data.splits.items()}


def noted(data, words):
    return [message for kind, message in data.problems if words in kind]


def first_box(data):
    return data.splits["train"][0].objects.boxes[0].tolist()


def test_images_that_viewers_open_are_used(tmp_path):
    cut = write_image(yolo(tmp_path, "ab") / "images/a.jpg", (320, 240))
    cut.write_bytes(cut.read_bytes()[:-60])
    write_image(tmp_path / "images/b.jpg", exif=b"Exif\0\0II*\0")
    yolo(yolo(tmp_path, "c", suffix="gif"), "d", suffix="avif")
    write(tmp_path / "train.txt", "images/a.jpg\nimages/c.gif")
    write(tmp_path / "val.txt", "images/b.jpg\nimages/d.avif")
    data = load(tmp_path)
    assert counts(data) == {"train": (2, 2), "val": (2, 2)}
    assert noted(data, "cut short") == [str(cut)]


def test_a_few_undecodable_images_are_left_out_and_many_are_an_error(tmp_path):
    write(yolo(tmp_path, "abcdefgh") / "images/a.jpg", "<html>")
    write(tmp_path / "images/b.jpg", "heic").rename(tmp_path / "images/b.HEIC")
    data = load(tmp_path)
    assert counts(data) == {"train": (6, 6)}
    damaged, unsupported = noted(data, "cannot be decoded")
    assert "a.jpg: the image is damaged" in damaged and "Convert them" in unsupported
    write(tmp_path / "images/c.jpg", "")
    with pytest.raises(UserError, match=r"c\.jpg: the image is damaged"):
        load(tmp_path)


@pytest.mark.parametrize("place", ["ImageSets/Main", "Annotations"])
def test_lists_by_class(tmp_path, place):
    for name in "abcde":
        write_image(tmp_path / f"JPEGImages/{name}.jpg")
    for name in "abcd":
        write(tmp_path / f"Annotations/{name}.jpg.xml", XML)
    lists = {
        "dog_trainval": "a.jpg  1\nb.jpg 0",
        "train_val": "b -1",
        "dog_test": "c.jpg 1\ne.jpg -1",
        "cat_test": "d 1\ne -1",
        "comp4_det_test_dog": "a.jpg 0.9 9 13 40 1",
    }
    for name, text in lists.items():
        write(tmp_path / place / f"{name}.txt", text)
    data = load(tmp_path)
    assert counts(data) == {"train": (1, 1), "val": (1, 1), "test": (3, 2)}
    assert not noted(data, "left out")


def test_other_names_of_lists(tmp_path):
    write(yolo(tmp_path) / "train_list.txt", "images/a.jpg labels/a.txt\nimages/b.jpg labels/b.txt")
    write(tmp_path / "pets-test.txt", "c\nd")
    write(tmp_path / "test notes.txt", "Taken in May")
    assert counts(load(tmp_path)) == {"train": (2, 2), "test": (2, 2)}


@pytest.mark.parametrize("with_yaml", [False, True])
def test_a_folder_called_validate(tmp_path, with_yaml):
    for split in "train", "validate", "test":
        yolo(tmp_path / split, "abc")
    if with_yaml:
        write(tmp_path / "data.yaml", "train: train\nval: ../valid\ntest: test\nnames: [dog]")
    assert counts(load(tmp_path)) == dict.fromkeys(("train", "val", "test"), (3, 3))


def test_roboflow_copies_stay_on_one_side(tmp_path):
    yolo(tmp_path / "train", [f"p{n // 3}_jpg.rf.{n:032x}" for n in range(36)])
    train, val = (
        {each.name.partition(".")[0] for each in samples}
        for samples in load(tmp_path, val_fraction=0.2).splits.values()
    )
    assert val and train.isdisjoint(val)


@pytest.mark.parametrize("folders", [("train", "val"), ("train", "val", "test"), ("day", "night")])
def test_a_label_without_its_image_does_not_take_another_folders(tmp_path, folders):
    for folder in folders:
        yolo(tmp_path / folder, "abc")
    (tmp_path / folders[0] / "images/c.jpg").unlink()
    (tmp_path / folders[1] / "labels/c.txt").unlink()
    data = load(tmp_path)
    samples = {each.path: each for part in data.splits.values() for each in part}
    assert len(samples) == 3 * len(folders) - 1
    assert not len(samples[tmp_path / folders[1] / "images/c.jpg"].objects)
    assert len(noted(data, "namesake")) == 1


def test_a_list_tells_two_extensions_apart(tmp_path):
    write_image(yolo(tmp_path) / "images/a.png")
    write(tmp_path / "train.txt", "images/a.png\nimages/b.jpg")
    write(tmp_path / "val.txt", "images/c.jpg\nimages/d.jpg")
    data = load(tmp_path)
    assert counts(data) == {"train": (2, 2), "val": (2, 2)}
    assert data.splits["train"][0].path.name == "a.png"


@pytest.mark.parametrize("request_", [Request(), Request("train", images=False)])
def test_a_copy_of_a_labelled_image_is_no_background(tmp_path, request_):
    images = yolo(tmp_path, "abc") / "images"
    shutil.copy(images / "a.jpg", images / "same.jpg")
    with Image.open(images / "b.jpg") as b, Image.open(images / "c.jpg") as c:
        b.resize((128, 96)).save(images / "larger.jpg", quality=90)
        c.paste((255, 255, 255), (20, 20, 23, 23))
        c.paste((0, 0, 0), (23, 20, 26, 23))
        c.save(images / "next frame.png")
    data = Custom(root=tmp_path, val_fraction=0).load(request_)
    assert [each.name for each in data.splits["train"]] == ["a", "b", "c", "next frame"]
    assert len(noted(data, "unlabelled copies")) == 2


def test_the_same_annotations_twice_are_read_once(tmp_path):
    names = [write_image(tmp_path / f"{name}.jpg").name for name in "abcd"]
    coco(tmp_path / "result.json", *names)
    coco(tmp_path / "copy.json", *names)
    assert counts(load(tmp_path)) == {"train": (4, 4)}
    coco(tmp_path / "train.json", *names[:3])
    coco(tmp_path / "val.json", names[3])
    assert counts(load(tmp_path)) == {"train": (3, 3), "val": (1, 1)}


def test_repeated_rows_are_one_object(tmp_path):
    root = yolo(tmp_path / "data", line=f"{LINE}\n{LINE}")
    data = load(root)
    assert counts(data) == {"train": (4, 4)} and len(noted(data, "repeated")) == 4
    write(tmp_path / "found/comp4_det_test_0.txt", "".join(f"{n} .9 9 13 40 36\n" for n in "abcd"))
    settings = f"data.root={root}", f"detections={tmp_path}/found", f"hydra.run.dir={tmp_path}/out"
    scored = yolo_lightning.run("evaluate", "data=custom", "split=all", "worst_images=0", *settings)
    assert scored["map"] == pytest.approx(1)

    # A run that began with the repeats goes on with them.
    before = [each.changed(objects=each.with_repeats) for each in data.splits["train"]]
    assert counts(DataRecord.of(replace(data, splits={"train": before})).restore(data)) == {
        "train": (4, 8)
    }


def test_a_box_that_cvat_rotated_is_enclosed(tmp_path):
    coco(tmp_path / "a.json", write_image(tmp_path / "a.jpg").name, attributes={"rotation": 90.0})
    turn = "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
    write(tmp_path / "a.xml", voc_xml(("dog", 9, 13, 40, 36), extra=turn))
    for name in "coco", "voc":
        assert first_box(load(tmp_path, format=name)) == [12, 8, 36, 40]


@pytest.mark.parametrize(
    "extra", ["0.87", "0.87 1", ".3 .3 .5 .3 0 0", ".3 .3 2 .5 .4 1", ".3 .3 .9 .5 .4 .8"]
)
def test_columns_after_the_box_never_give_another_box(tmp_path, extra):
    with pytest.raises(UserError, match=r"a\.txt, line 1: .*column"):
        load(yolo(tmp_path, "a", f"{LINE} {extra}"))
    write(tmp_path / "data.yaml", "names: [dog]\nkpt_shape: [3, 2]")
    assert first_box(load(tmp_path)) == BOX


def test_polygons_are_not_taken_for_poses(tmp_path):
    square = yolo(tmp_path / "a", "a", "0 .375 .375 .5 .375 .5 .5 .375 .5")
    assert first_box(load(square)) == [24, 18, 32, 24]
    write(yolo(tmp_path / "b", "a", f"{LINE} .25 .25") / "data.yaml", "names: [a]\ntask: segment")
    assert first_box(load(tmp_path / "b")) == [16, 12, 32, 24]


@pytest.mark.parametrize(
    "name",
    [
        "/data/local-files/?d=my%20a.jpg",
        "/data/local-files/?d=pets%5Cmy%20a.jpg",
        "https://example.org/my%20a.jpg?key=1/2",
        "/data/upload/3/0a1b2c3d-my_a.jpg",
    ],
)
def test_names_from_label_studio(tmp_path, name):
    write_image(tmp_path / "images/my a.jpg")
    coco(tmp_path / "result.json", name)
    assert first_box(load(tmp_path)) == BOX


def test_labels_with_an_uploads_prefix(tmp_path):
    labels = yolo(tmp_path, "abc") / "labels"
    (labels / "a.txt").rename(labels / "0a1b2c3d-a.txt")
    (labels / "b.txt").rename(labels / "12345678__b.txt")
    write(labels / "20240101-c.txt", "")  # c has its own
    data = load(tmp_path)
    assert counts(data) == {"train": (3, 3)} and len(noted(data, "without an image")) == 1


def test_class_names_in_labels_txt(tmp_path):
    write(yolo(tmp_path) / "labels/labels.txt", "box")
    data = load(tmp_path)
    assert (data.classes, data.problems) == (("box",), [])


@pytest.mark.parametrize("names", [None, "dog"])
def test_check_data_fails_without_any_object(refusal, tmp_path, names):
    yolo(tmp_path / "data", "ab", "")
    if names:
        write(tmp_path / "data/classes.txt", names)
    message = refusal("check_data", "data=custom", "data.root=data", "hydra.run.dir=out")
    assert "The train split has no objects to find" in message
