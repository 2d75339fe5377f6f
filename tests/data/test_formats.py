"""What is written in any format reads back the same, and damage gives a message."""

import csv
import io
import json
import re
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from helpers import voc_xml, write, write_image

from yolo_lightning.data.custom import Custom
from yolo_lightning.errors import UserError

NAMES = ["cat", "traffic light", 'a "b", <c>; d', "箱子", "007"]
COLUMNS = ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]


def as_voc(images, rng):
    return {
        f"{image[:-4]}.xml": voc_xml(*((escape(n), a + 1, b + 1, c, d) for n, a, b, c, d in boxes))
        for image, boxes in images.items()
    }


def as_yolo(images, rng):
    return {"classes.txt": "\n".join(NAMES)} | {
        f"{image[:-4]}.txt": "\n".join(
            f"{NAMES.index(n)} {(a + c) / 128} {(b + d) / 96} {(c - a) / 64} {(d - b) / 48}"
            for n, a, b, c, d in boxes
        )
        for image, boxes in images.items()
    }


def as_coco(images, rng):
    content = {
        "images": [{"id": key, "file_name": name} for key, name in enumerate(images)],
        "categories": [{"id": key, "name": name} for key, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": key, "category_id": NAMES.index(n), "bbox": [a, b, c - a, d - b]}
            for key, boxes in enumerate(images.values())
            for n, a, b, c, d in boxes
        ],
    }
    return {"all.json": json.dumps(content)}


def as_labelme(images, rng):
    return {
        f"{image[:-4]}.json": labelme(
            *((n, "rectangle", [[c, b], [a, d]]) for n, a, b, c, d in boxes), path=f"..\\{image}"
        )
        for image, boxes in images.items()
    }


def labelme(*shapes, path="a.png"):
    keys = "label", "shape_type", "points", "group_id"
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": path, "imageWidth": 64, "imageHeight": 48})


def as_cvat(images, rng):
    box = '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format
    parts = (
        f'<image name="{image}">{"".join(box(quoteattr(n), *rest) for n, *rest in boxes)}</image>'
        for image, boxes in images.items()
    )
    return {"annotations.xml": cvat("".join(parts))}


def cvat(content):
    return f"<annotations><version>1.1</version>{content}</annotations>"


def as_csv(images, rng):
    rows = [[image, 64, 48, *box] for image in images for box in images[image] or [[""] * 5]]
    text, order = io.StringIO(), rng.permutation(len(COLUMNS))
    writer = csv.writer(text, delimiter=str(rng.choice([*",;\t|"])), lineterminator="\n")
    writer.writerows([row[n] for n in order] for row in (COLUMNS, *rows))
    return {"labels.csv": text.getvalue()}


WRITERS = [as_voc, as_yolo, as_coco, as_labelme, as_cvat, as_csv]


def random_images(rng):
    def box():
        left, top = (rng.integers(0, 80, 2) / 4).tolist()
        width, height = (rng.integers(8, 100, 2) / 4).tolist()
        return NAMES[rng.integers(len(NAMES))], left, top, left + width, top + height

    return {f"é {n}.v1.png": [box() for _ in range(rng.integers(n == 0, 4))] for n in range(3)}


def read(root, files, images=("a.png",), encoding="utf-8"):
    for name in images:
        write_image(root / name)
    for name, text in files.items():
        write(root / name, text, encoding)
    data = Custom(root=root, val_fraction=0).load()
    data.problems.raise_errors()
    return {
        split: {
            each.path.name: [
                (data.classes[label], *box.round(6).tolist())
                for label, box in zip(each.objects.labels, each.objects.boxes, strict=True)
            ]
            for each in samples
        }
        for split, samples in data.splits.items()
    }


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_what_is_written_reads_back(tmp_path, writer, seed):
    rng = np.random.default_rng(seed)
    images, newline = random_images(rng), ("\n", "\r\n")[seed % 2]
    files = {name: text.replace("\n", newline) for name, text in writer(images, rng).items()}
    encoding = ("utf-8", "utf-8-sig", "utf-16")[seed % 3]
    assert read(tmp_path, files, images, encoding) == {"train": images}


@pytest.mark.parametrize("writer", WRITERS)
def test_damage_gives_a_message_and_no_traceback(tmp_path, writer):
    rng = np.random.default_rng(0)
    images = random_images(rng)
    files = writer(images, rng)
    read(tmp_path, files, images)
    junk = ["", "null", "[]", "{}", "[[1], 2]", '""', '"/"', "/", "-1", "1e308", "NaN", "\0", "\n"]
    for trial in range(150):
        name = rng.choice(list(files))
        text = files[name]
        values = re.finditer(r'[\w.]+|"[^"]*"' if trial % 2 else r"\[[^\[]*?\]|.", text)
        spans = [value.span() for value in values] or [(0, 0)]
        start, end = spans[rng.integers(len(spans))]
        rest = junk[rng.integers(len(junk))] + text[end:] if trial % 10 else ""
        try:
            read(tmp_path, files | {name: text[:start] + rest}, ())
        except UserError as error:
            assert str(tmp_path) in str(error)


@pytest.mark.parametrize(
    "text",
    [
        '"image","xmin","ymin","xmax","ymax","label"\n"a.png",8.5,12,40,36,"dog"',
        "sep=;\nPets\n\nLabel;X Min;Y Min;X Max;Y Max;File name\n;;;;;\ndog;8,5;12;40;36;a.png",
        ",path, x1, x2, y1, y2, class, note\r0, C:\\x\\a.png, 8.5, 40, 12, 36, dog\r",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ndog,8.5,12,31.5,24,a.png",
        "image xmin ymin xmax ymax label\n" * 2 + "a.png 8.5 12 40 36 dog",
    ],
)
def test_tables_as_tools_and_spreadsheets_save_them(tmp_path, text):
    assert read(tmp_path, {"a.csv": text}) == {"train": {"a.png": [("dog", 8.5, 12, 40, 36)]}}


def test_splits_of_tables_and_cvat_projects(tmp_path):
    head, images = "image,label,xmin,ymin,xmax,ymax", ("a.png", "b.png")
    rows = [f"{name},dog,1,2,3,4" for name in images]
    box = '<box label="dog" xtl="1" ytl="2" xbr="3" ybr="4"/></image>'
    project = f'<image name="a.png" subset="Train">{box}<image name="b.png" subset="Test">{box}'
    layouts = [
        {"train_labels.csv": f"{head}\n{rows[0]}", "test_labels.csv": f"{head}\n{rows[1]}"},
        {"all.csv": f"{head},split\n{rows[0]},train\n{rows[1]},TEST"},
        {"annotations.xml": cvat(project)},
    ]
    dog = [("dog", 1, 2, 3, 4)]
    for number, files in enumerate(layouts):
        found = read(tmp_path / str(number), files, images)
        assert found == {"train": {"a.png": dog}, "test": {"b.png": dog}}


def test_labelme_shapes(tmp_path):
    text = labelme(
        ("ball", "circle", [[20, 20], [23, 24]]),
        ("dog", "polygon", [[1, 2], [9, 2], [5, 8]], 0),
        ("dog", "polygon", [[30, 30], [40, 30], [35, 36]], 0),
        ("eye", "point", [[3, 3]]),
        ("__ignore__", "rectangle", [[0, 0], [9, 9]]),
    )
    expected = [("ball", 15, 15, 25, 25), ("dog", 1, 2, 40, 36)]
    assert read(tmp_path, {"a.json": text})["train"]["a.png"] == expected


def test_cvat_shapes_and_tracks(tmp_path):
    shapes = """<image name="a.png"><tag label="day"/><points label="eye" points="3,3"/>
        <box label="a" xtl="10" ytl="18" xbr="30" ybr="22" rotation="90"/>
        <ellipse label="b" cx="20" cy="20" rx="7" ry="1" rotation="45"/>
        <polygon label="c" points="1,2;9,2;5,8"/>
        <mask label="d" left="3" top="4" width="5" height="6" rle="0, 30"/></image>"""
    assert read(tmp_path / "a", {"annotations.xml": cvat(shapes)})["train"]["a.png"] == [
        *(("a", 18, 10, 22, 30), ("b", 15, 15, 25, 25), ("c", 1, 2, 9, 8), ("d", 3, 4, 8, 10))
    ]
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="3" ybr="4"/>'.format
    track = cvat(f'<track id="0" label="a">{box(7, 0)}{box(8, 1)}</track>')
    found = read(tmp_path / "b", {"annotations.xml": track}, ["frame_000007.png"])
    assert found == {"train": {"frame_000007.png": [("a", 1, 2, 3, 4)]}}


def test_a_table_beside_voc_files_does_not_replace_them(tmp_path):
    files = {"a.xml": voc_xml(("dog", 9, 13, 40, 36)), "a.csv": "file,x1,y1,x2,y2\na.png,1,2,3,4"}
    assert read(tmp_path, files)["train"]["a.png"] == [("dog", 8, 12, 40, 36)]
    for settings in {"root": tmp_path, "format": "csv"}, {"root": tmp_path / "a.csv"}:
        assert Custom(**settings).load().classes == ("object",)


HEAD = "file;class;xmin;ymin;xmax;ymax\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEAD + "a.png;dog;1;2;1,234;4", "line 2: '1,234' is not a number"),
        ("a.csv", HEAD + "a.png;dog;1;2;3", "line 2: there are 5 values under 6 columns"),
        ("a.csv", HEAD.replace("class", "kind"), "no column is called class"),
        ("a.csv", HEAD + "a.png;dog;.1;.2;.3;.4", "fractions where pixels belong"),
        ("a.csv", "a.png,1,2,3,4,dog\r\n", "CSV without a header"),
        ("a.csv", "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax", "Open Images CSV"),
        ("x.json", '[{"image": "a.png", "annotations": [{"coordinates": {}}]}]', "CreateML"),
        ("x.json", '{"a.png1": {"regions": [{"shape_attributes": {}}]}}', "VIA"),
        ("x.json", '[{"annotations": [{"result": [{"from_name": "label"}]}]}]', "Label Studio"),
        ("x.json", '{"asset": {"name": "a.png"}, "regions": []}', "VoTT JSON.*Export CSV"),
        ("x.json", '{"categories": {}, "items": [{"annotations": []}]}', "Datumaro JSON"),
        ("a.xml", "<annotation><object><polygon><pt/></polygon></object></annotation>", "MIT"),
        ("a.txt", "Car 0.00 0 0.0 4 3 10 9 1.5 1.6 3.9 0.0 1.5 20.0 0.0\r\n", "KITTI"),
        ("a.txt", "gsd:0.1\n4 3 10 3 10 9 4 9 small-vehicle 0\n", "DOTA"),
        ("a.txt", "Human face 4.0 3.0 40.0 30.0\n", "Open Images"),
        ("a.txt", "6,8,27,11,1,4,0,0\r\n", "VisDrone"),
        ("gt.txt", "1,1,9,4,9,10,1,1,0.8\n", "MOT"),
        ("x.tfrecord", "", "TFRecord"),
        ("x.zip", "", "an archive.*Unpack it"),
        ("photo_1.txt", "0 0.5 0.5 0.1 0.1", "unlike photo_1.txt and a.png"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {name: text})
