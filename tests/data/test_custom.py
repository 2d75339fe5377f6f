"""Folders as labelling tools write them. Each image holds one dog at (8, 12, 40, 36)."""

import json
import unicodedata

import numpy as np
import pytest
from helpers import voc_xml, write, write_image
from PIL import Image

from yolo_lightning.data.custom import Custom
from yolo_lightning.data.samples import Sample
from yolo_lightning.errors import UserError

DOG = [8, 12, 40, 36]
XML = voc_xml(("dog", 9, 13, 40, 36))
LINE = "1 0.375 0.5 0.5 0.5\n"
NAMES = "cat\ndog\n"
IMAGE = object()


def coco(*files, categories=((3, "cat"), (17, "dog")), **entry):
    box = {"category_id": categories[-1][0], "bbox": [8, 12, 32, 24]} | entry
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(files)],
            "annotations": [{"id": n, "image_id": n} | box for n in range(len(files))],
            "categories": [{"id": key, "name": name} for key, name in categories],
        }
    )


def load(root, files, **settings):
    for name, content in files.items():
        if content is IMAGE:
            write_image(root / name)
        else:
            write(root / name, *(content if isinstance(content, tuple) else [content]))
    data = Custom(root=root, val_fraction=0, **settings).load()
    data.problems.raise_errors()
    return data


def found(data):
    """Split → the images' paths, having checked that each has the dog."""
    for samples in data.splits.values():
        for sample in samples:
            assert [data.classes[label] for label in sample.objects.labels] == ["dog"]
            assert sample.objects.boxes[0] == pytest.approx(DOG, abs=1e-6)
    return {
        split: " ".join("/".join(each.path.parts[-2:]) for each in samples)
        for split, samples in data.splits.items()
    }


LAYOUTS = {
    "devkit": (
        {
            **{f"VOC2012/JPEGImages/{n}.jpg": IMAGE for n in "abc"},
            **{f"VOC2012/Annotations/{n}.xml": XML for n in "abc"},
            "VOC2012/SegmentationClass/a.png": IMAGE,
            "VOC2012/ImageSets/Main/trainval.txt": "a\nb",
            "VOC2012/ImageSets/Main/val.txt": "b",
            "VOC2012/ImageSets/Main/test.txt": "c",
            "VOC2012/ImageSets/Main/train_val.txt": "a -1",  # the list of the class "train"
            "VOC2012/ImageSets/Main/dog_test.txt": "c  1",
            "VOC2012/ImageSets/Layout/test.txt": "a 1",
        },
        {"train": "JPEGImages/a.jpg", "val": "JPEGImages/b.jpg", "test": "JPEGImages/c.jpg"},
    ),
    "labelImg, VOC, renamed": (
        {
            "x/My pic v1.2.JPG": IMAGE,
            "x/My pic v1.2.XML": XML.replace("<filename>", "<filename>o.png"),
        },
        {"train": "x/My pic v1.2.JPG"},
    ),
    "VOC named by <filename>": (
        {"x/a.jpg": IMAGE, "my notes/1.xml": XML.replace("<filename>", "<filename>C:\\p\\a.jpg")},
        {"train": "x/a.jpg"},
    ),
    "accents from macOS": (
        {unicodedata.normalize("NFD", "x/été.png"): IMAGE, "y/été.xml": XML, "x/._été.png": "junk"},
        {"train": unicodedata.normalize("NFD", "x/été.png")},
    ),
    "labelImg, YOLO": (
        {"x/a.png": IMAGE, "labels/a.txt": LINE, "labels/classes.txt": NAMES},
        {"train": "x/a.png"},
    ),
    "CVAT, YOLO": (
        {
            "obj.names": NAMES,
            "obj.data": "classes = 2",
            "Train.txt": "data/obj_Train_data/0.PNG",
            "Validation.txt": "data/obj_Validation_data/0.PNG",
            **{f"obj_{s}_data/0.PNG": IMAGE for s in ("Train", "Validation")},
            **{f"obj_{s}_data/0.txt": LINE for s in ("Train", "Validation")},
        },
        {"train": "obj_Train_data/0.PNG", "val": "obj_Validation_data/0.PNG"},
    ),
    "COCO": (
        {
            **{f"{s}2017/1.jpg": IMAGE for s in ("train", "val")},
            **{f"annotations/instances_{s}2017.json": coco("1.jpg") for s in ("train", "val")},
            "annotations/captions_val2017.json": '{"images": [], "annotations": []}',
        },
        {"train": "train2017/1.jpg", "val": "val2017/1.jpg"},
    ),
    "Label Studio, COCO": (
        {
            "images/a b.jpg": IMAGE,
            "result.json": coco("\\data\\upload\\a%20b.jpg", categories=((1, "cat"), (0, "dog"))),
        },
        {"train": "images/a b.jpg"},
    ),
    "Label Studio, YOLO": (
        {
            "images/a.webp": IMAGE,
            "labels/a.txt": LINE,
            "classes.txt": NAMES,
            "notes.json": '{"categories": [], "info": {}}',
        },
        {"train": "images/a.webp"},
    ),
    "Roboflow, COCO": (
        {
            **{f"{s}/a.jpg": IMAGE for s in ("train", "valid", "test")},
            **{f"{s}/_annotations.coco.json": coco("a.jpg") for s in ("train", "valid", "test")},
        },
        {"train": "train/a.jpg", "val": "valid/a.jpg", "test": "test/a.jpg"},
    ),
    "Roboflow, YOLO polygons": (
        {
            "data.yaml": "train: ../train/images\nval: ../val/images\ntest: ../test/images\n"
            "names: [no, dog]",
            "README.roboflow.txt": "Exported",
            **{f"{s}/images/{s}.jpg": IMAGE for s in ("train", "valid")},
            "train/labels/train.txt": "1 0.125 0.25 0.625 0.3 0.4 0.75",
            "valid/labels/valid.txt": LINE,
        },
        {"train": "images/train.jpg", "val": "images/valid.jpg"},
    ),
    "Ultralytics, from Windows": (
        {
            "pets.yaml": "\ufeffpath: D:\\pets\r\ntrain: D:\\pets\\images\\day\r\n"
            "val: images\\night\r\nnames:\r\n  0: cat\r\n  1: dog\r\n",
            **{f"images/{s}/1.jpg": IMAGE for s in ("day", "night")},
            **{
                f"labels/{s}/1.txt": "\ufeff1.0\t.375  0.5 5e-1 0.5 \r\n\r\n"
                for s in ("day", "night")
            },
        },
        {"train": "day/1.jpg", "val": "night/1.jpg"},
    ),
    "val that only repeats train": (
        {
            "data.yaml": "train: images\nval: images\nnames: [cat, dog]",
            "images/a.jpg": IMAGE,
            "labels/a.txt": LINE,
        },
        {"train": "images/a.jpg"},
    ),
    "val that is the test split": (
        {
            **{f"x/{n}.jpg": IMAGE for n in "ab"},
            **{f"x/{n}.xml": XML for n in "ab"},
            **{"train.txt": "a\nb", "val.txt": "b", "test.txt": "b"},
        },
        {"train": "x/a.jpg", "test": "x/b.jpg"},
    ),
    "a folder that only sounds like a split": (
        {"test_tubes/a.jpg": IMAGE, "test_tubes/a.xml": XML},
        {"train": "test_tubes/a.jpg"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    assert found(load(tmp_path, files)) == expected
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files), "nothing is written"


def test_many_videos_with_the_same_frame_names(tmp_path):
    files = {f"images/v{n}/0.jpg": IMAGE for n in range(12)}
    files |= {f"labels/v{n}/0.txt": f"{n} 0.5 0.5 0.5 0.5" for n in range(12)}
    data = load(tmp_path, files)
    labelled = {each.name: data.classes[each.objects.labels[0]] for each in data.splits["train"]}
    assert labelled == {f"v{n}/0.jpg": str(n) for n in range(12)}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + XML.replace("\n", "\r\n"),
        ('<?xml version="1.0" encoding="UTF-16"?>' + XML, "utf-16"),
        '\n<?xml version="1.0"?>' + XML.replace("<annotation>", '<annotation xmlns="urn:x">'),
        voc_xml(("\n dog ", " 9.0 ", "13.00", 40.0, 36), size=None),
        voc_xml(("dog", 9, 13, 40, 36), size=(0, 0), extra="<difficult/>"),
        voc_xml(("dog", 9, 13, 40, 36), size=(640, 480), extra="<difficult>False</difficult>"),
        voc_xml(("dog", 9, 13, 40, 36), ("dog", 20, 20, 20, 20), ("dog", 70, 60, 90, 80)),
        voc_xml(("dog", 40, 36, 9, 13)),
        voc_xml(
            ("dog", 9, 13, 40, 36),
            extra="<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin>"
            "<xmax>5</xmax><ymax>5</ymax></bndbox></part>",
        ),
    ],
)
def test_xml_as_tools_and_editors_save_it(tmp_path, content):
    assert found(load(tmp_path, {"x/a.jpg": IMAGE, "x/a.xml": content})) == {"train": "x/a.jpg"}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + coco("a.jpg"),
        (coco("a.jpg"), "utf-16"),
        coco("a.jpg", category_id="17", image_id=0.0, bbox=["8", 12, 32, 24]),
        coco("a.jpg", bbox=[], segmentation=[[8, 12, 40, 20], [30, 36, 9, 30]]),
    ],
)
def test_json_as_tools_and_editors_save_it(tmp_path, content):
    assert found(load(tmp_path, {"x/a.jpg": IMAGE, "a.json": content})) == {"train": "x/a.jpg"}


def test_roboflows_parent_category_is_not_a_class(tmp_path):
    content = json.loads(coco("a.jpg", categories=((0, "pets"), (1, "dog"))))
    content["categories"][1]["supercategory"] = "pets"
    assert load(tmp_path, {"a.jpg": IMAGE, "a.json": json.dumps(content)}).classes == ("dog",)


def test_crowds_and_difficult_objects_are_not_trained_on(tmp_path):
    crowd = load(tmp_path / "a", {"a.jpg": IMAGE, "a.json": coco("a.jpg", iscrowd=1)})
    hard = voc_xml(("dog", 9, 13, 40, 36), extra="<difficult>1</difficult>")
    for data in crowd, load(tmp_path / "b", {"a.jpg": IMAGE, "a.xml": hard}):
        (sample,) = data.splits["train"]
        assert (len(sample.objects), len(sample.to_learn()[0])) == (1, 0)


def test_repairs_are_counted(tmp_path):
    labels = "0 0.9 0.5 0.3 0.5\n0 0.5 0.5 0 0.2\n0 0.5 0.5 0.2 0"
    files = {"a.txt": labels, "b.txt": "", "classes.txt": NAMES}
    data = load(tmp_path, files | {f"{n}.jpg": IMAGE for n in "abc"})
    boxes = [sample.objects.boxes.tolist() for sample in data.splits["train"]]
    assert boxes == [[[48, 12, 64, 36]], [], []]
    assert [note.split(" (")[0] for note in data.problems.notes()] == [
        "images without a label file, taken to have no objects: 1",
        "boxes outside the image, clipped: 1",
        "boxes without area, dropped: 2",
    ]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_boxes_follow_exif_rotation(tmp_path, orientation, labelled_upright):
    stored, exif = np.zeros((48, 64, 3), np.uint8), Image.Exif()
    stored[12:36, 8:30] = 255
    stored[30:36], exif[0x0112] = 0, orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    rows, columns = np.nonzero(Sample("", (0, 0), None, tmp_path / "a.png").read()[..., 0])
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]

    box, size = (seen, (48, 64)) if labelled_upright else ([8, 12, 30, 30], (64, 48))
    xml = voc_xml(("dog", box[0] + 1, box[1] + 1, *box[2:]), size=size)
    (sample,) = load(tmp_path, {"a.xml": xml}).splits["train"]
    assert (sample.size, sample.objects.boxes.tolist()) == ((48, 64), [seen])


YOLO = {"a.jpg": IMAGE, "classes.txt": NAMES}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": IMAGE}, "found no annotations in .* as COCO JSON or CSV or CVAT XML"),
        (YOLO | {"a.txt": LINE + "2 0.5 0.5 0.1 0.1"}, r"a.txt, line 2: unknown class id 2"),
        (YOLO | {"a.txt": "0 24 24 32 24"}, r"a.txt, line 1: 32 looks like pixels"),
        (YOLO | {"a.txt": "0 0,5 0,5 0,1 0,1"}, "a.txt, line 1: .* not a comma"),
        (YOLO | {"a.txt": "0 0.5 0.5 nan 0.1"}, "'nan' is not a number"),
        (YOLO | {"a.txt": "0 0.5 0.5 0.1"}, "found 4 values"),
        (YOLO | {"a.txt": (LINE + "# été", "cp1252")}, "a.txt: the text is not UTF-8"),
        (YOLO | {"a.txt": LINE, "classes.txt": "cat\n\ndog"}, "classes.txt, line 2: a blank"),
        (YOLO | {"a.txt": LINE, "obj.names": "dog\ncat"}, "data.names=FILE"),
        (YOLO | {"a.txt": LINE, "data.yaml": "names: [a, b"}, "data.yaml: this is not valid YAML"),
        (YOLO | {"a.txt": LINE, "a.xml": XML}, "data.format=voc or data.format=yolo"),
        ({"a.jpg": "text", "a.xml": XML}, "a.jpg: the image is damaged"),
        ({"a.xml": XML}, "a.xml: there is no image for a. .* data.images="),
        ({"a.jpg": IMAGE, "a.png": IMAGE, "a.xml": XML}, "could be"),
        ({"a.jpg": IMAGE, "a.xml": XML.replace("<xmin>9", "<xmin>")}, "a.xml, object 1, <xmin>"),
        ({"a.jpg": IMAGE, "a.xml": XML, "train.txt": "a\nb"}, "train.txt, line 2: .* for b"),
        ({"a.jpg": IMAGE, "a.xml": voc_xml(("dog", 90, 9, 400, 300), size=(640, 480))}, "resized"),
        ({"a.jpg": IMAGE, "a.xml": voc_xml(("dog", 0.1, 0.2, 0.6, 0.7))}, "fractions where pixels"),
        ({"a.jpg": IMAGE, "a.json": coco("a.jpg", bbox=[0.1, 0.2, 0.5, 0.5])}, "fractions where"),
        ({"a.jpg": IMAGE, "a.json": coco("a.jpg", category_id=1)}, "annotation 0: no category"),
        ({"a.jpg": IMAGE, "a.json": coco("a.jpg")[:-9]}, "a.json: this is not valid JSON"),
        ({"a.jpg": IMAGE, "train.json": coco("a.jpg"), "val.json": ""}, "val.json: this is not"),
        (
            {"a.jpg": IMAGE, "a.json": coco("a.jpg"), "b.json": coco("a.jpg", iscrowd=1)},
            "both annotate",
        ),
        (
            {"train/a.jpg": IMAGE, "train/a.xml": XML, "bus/b.jpg": IMAGE, "bus/b.xml": XML},
            "data.train=, data.val= and data.test=",
        ),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, files)


def test_keys_settle_what_is_ambiguous(tmp_path):
    files = {f"pictures/{n}.jpg": IMAGE for n in "ab"} | {"set/a.xml": XML}
    files |= {"set/one.json": coco("a.jpg"), "set/two.json": coco("b.jpg")}
    files = {f"../{name}": content for name, content in files.items()}
    (tmp_path / "set").mkdir()
    data = load(tmp_path / "set", files, format="coco", images="../pictures", test="two.json")
    assert found(data) == {"train": "pictures/a.jpg", "test": "pictures/b.jpg"}


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with write(tmp_path / "a.xml", XML).open("r+b") as file:
        file.truncate(65 * 10**6)
    with pytest.raises(UserError, match="limited to 64 MB"):
        load(tmp_path, {"a.jpg": IMAGE})
