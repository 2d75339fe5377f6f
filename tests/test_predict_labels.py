import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import contents, detections, results, write, write_image
from PIL import ExifTags, Image

import yolo_lightning
from yolo_lightning import UserError
from yolo_lightning.data.custom import Custom
from yolo_lightning.data.folder import walk
from yolo_lightning.data.label_writing import WRITERS
from yolo_lightning.data.samples import Request

FORMATS = pytest.mark.parametrize("kind", list(WRITERS))
CLASSES = ("traffic light", "猫", "<b>&\"'", "007", "a,b")


@FORMATS
def test_labels_open_and_score_1_against_their_detections(command, checkpoint, tmp_path, kind):
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    write_image(tmp_path / "in/a/x.jpg", exif=sideways)
    for name in "b/x.jpg", "é 1.v2.png":
        write_image(tmp_path / "in" / name)
    before = contents(tmp_path / "in")
    command(
        "predict", f"checkpoint={checkpoint}", "source=in", f"labels={kind}", "hydra.run.dir=out"
    )
    assert contents(tmp_path / "in") == before
    assert {*walk(tmp_path)} == {*before}  # a data set around the run does not take them in

    data = "data=custom", "data.root=out/labels", f"data.images={tmp_path / 'in'}"
    command("check_data", *data, "hydra.run.dir=checked")
    splits = results(tmp_path / "checked")["splits"].values()
    entries = json.loads((tmp_path / "out/detections.json").read_bytes())
    assert sum(split["images"] for split in splits) == 3
    assert sum(split["boxes"] for split in splits) == sum(len(x["detections"]) for x in entries) > 0
    scored = yolo_lightning.run("evaluate", *data, "detections=out/detections.json", "split=all")
    assert scored["map"] == pytest.approx(1)


@FORMATS
def test_what_is_written_reads_back_the_same(tmp_path, kind):
    rng, written = np.random.default_rng(0), {}
    names = [Path(f"{folder}/{n}.png") for folder in ("a", "b c") for n in range(6)]
    labels = WRITERS[kind](tmp_path / "labels", names, CLASSES[::-1])
    for number, name in enumerate(names):
        size = tuple(rng.integers(20, 300, 2).tolist())
        starts = rng.uniform(0, 0.9, (number % 4, 2)) * size * (number % 3 > 0)
        ends = np.minimum(starts + rng.uniform(1.1, 200, starts.shape), size)
        rows = [(rng.integers(5), 1, *box) for box in np.hstack([starts, ends])]
        written[write_image(tmp_path / "in" / name, size)] = detections(*rows, classes=CLASSES)
        labels.add(name, size, written[tmp_path / "in" / name])
    labels.close()
    assert {*contents(labels.folder)} == {labels.folder / name for name in labels.files()}

    data = Custom(root=labels.folder, images=str(tmp_path / "in")).read(Request())
    read = {sample.path: sample.objects for part in data.splits.values() for sample in part}
    assert read.keys() == written.keys()
    for path, found in written.items():
        assert [data.classes[label] for label in read[path].labels] == found.names
        assert read[path].boxes == pytest.approx(found.boxes, abs=0.011)


def test_the_files_are_as_the_tools_expect(tmp_path):
    image, found = Path("sub/a.b.jpg"), detections((1, 0.9, 40, 30, 100, 90), classes=("x", "y"))
    for kind, writer in WRITERS.items():
        labels = writer(tmp_path / kind, [image], found.classes)
        labels.add(image, (160, 120), found)
        labels.close()
    line = "1 0.437500 0.500000 0.375000 0.500000\n"
    assert (tmp_path / "yolo/sub/a.b.txt").read_text() == line
    assert (tmp_path / "yolo/sub/classes.txt").read_text() == "x\ny\n"
    with zipfile.ZipFile(tmp_path / "yolo/cvat.zip") as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == {
            "obj.data": "classes = 2\nnames = obj.names\ntrain = train.txt\n",
            "obj.names": "x\ny\n",
            "train.txt": "obj_train_data/sub/a.b.jpg\n",
            "obj_train_data/sub/a.b.txt": line,
        }
    with zipfile.ZipFile(tmp_path / "voc/cvat.zip") as archive:
        assert archive.read("ImageSets/Main/default.txt") == b"sub/a.b\n"
        assert b"<xmin>41.00</xmin>" in archive.read("Annotations/sub/a.b.xml")
    coco = json.loads((tmp_path / "coco/annotations/instances_default.json").read_bytes())
    assert coco["images"] == [{"id": 1, "file_name": "sub/a.b.jpg", "width": 160, "height": 120}]
    assert [(x["category_id"], x["bbox"]) for x in coco["annotations"]] == [(2, [40, 30, 60, 60])]


@pytest.mark.parametrize(
    ("kind", "images", "classes", "message"),
    [
        ("voc", ["a.jpg", "A.png"], ["x"], "a.jpg and A.png would both be written to A.xml"),
        ("yolo", ["sub/Classes.jpg"], ["x"], "the classes and sub.Classes.jpg"),
        ("yolo", ["a.jpg"], ["two\nlines"], "only labels=coco can hold"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, kind, images, classes, message):
    with pytest.raises(UserError, match=message):
        WRITERS[kind](tmp_path, [*map(Path, images)], classes)


def test_the_users_own_labels_are_never_overwritten(refusal, checkpoint, tmp_path):
    write_image(tmp_path / "data/a.jpg")
    write(tmp_path / "data/labels/a.txt", "0 0.5 0.5 0.1 0.1")
    before = contents(tmp_path)
    settings = "source=data", "labels=yolo", "hydra.run.dir=data"
    assert "labels is already there" in refusal("predict", f"checkpoint={checkpoint}", *settings)
    assert contents(tmp_path) == before


def test_an_unreadable_image_gets_no_label(refusal, checkpoint, tmp_path):
    write_image(tmp_path / "in/a.jpg")
    write(tmp_path / "in/b.jpg", "")
    settings = "source=in", "labels=yolo", "min_score=1", "classes=triangle", "hydra.run.dir=out"
    refusal("predict", f"checkpoint={checkpoint}", *settings)
    texts = {path.name: path.read_text() for path in tmp_path.glob("out/labels/*.txt")}
    assert texts == {"a.txt": "", "classes.txt": "triangle\n"}
