"""What `evaluate` writes gives the same score when it is read back."""

import json
import os
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import results, voc_xml, write, write_image, write_voc_folder

from yolo_lightning.data.custom import Custom
from yolo_lightning.data.results import read_results
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.errors import UserError

DATA = "data=custom", "data.root=data"
BOXES = {"train": [0, 0, 10, 10], "val": [20, 0, 10, 10], "test": [40, 0, 10, 10]}


@pytest.fixture
def read_back(command, tmp_path):
    """The scores of the results in `out`, from each format."""

    def scores(*settings):
        for name in "voc", "coco.json":
            folder = tmp_path / "again" / "".join(settings) / name
            found = f"detections=out/detections/{name}"
            command("evaluate", *DATA, found, *settings, f"hydra.run.dir={folder}")
            yield results(folder)["ap"]

    return lambda *settings: list(scores(*settings))


def entry(box, name="cat", **image):
    return {"image_id": 1, "category_name": name, "bbox": box, "score": 0.9} | image


def write_coco_splits(root, images=True):
    """Each split has an image 1.jpg with the id 1, and its cat in another place."""
    for split, box in BOXES.items():
        if images:
            write_image(root / split / "1.jpg")
        content = {
            "images": [{"id": 1, "file_name": "1.jpg"}],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": box}],
        }
        write(root / split / "_annotations.coco.json", json.dumps(content))


@pytest.mark.parametrize("images", [True, False])
def test_equal_names_and_ids_in_several_splits(command, read_back, tmp_path, images):
    write_coco_splits(tmp_path / "data", images)
    found = [entry(box, file_name=f"/mnt/{split}/1.jpg") for split, box in BOXES.items()]
    write(tmp_path / "found.json", json.dumps(found))
    command("evaluate", *DATA, "split=all", "detections=found.json", "hydra.run.dir=out")
    assert results(tmp_path / "out")["map"] == 1
    written = json.loads((tmp_path / "out/detections/coco.json").read_bytes())
    assert [(each["image_id"], each["file_name"]) for each in written] == [
        (1, "train/1"),
        (2, "val/1"),
        (3, "test/1"),
    ]
    assert read_back("split=all") == read_back("split=test") == [{"cat": 1}] * 2


@pytest.mark.parametrize("image", [{}, {"file_name": "1.jpg"}])
def test_a_name_or_id_of_several_images_is_not_guessed(refusal, tmp_path, image):
    write_coco_splits(tmp_path / "data")
    write(tmp_path / "found.json", json.dumps([entry(BOXES["val"], **image)]))
    message = refusal("evaluate", *DATA, "split=all", "detections=found.json")
    assert "found.json: the image " in message and "could be 'train/1' or 'val/1'" in message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_awkward_file_names(command, read_back, checkpoint, tmp_path):
    names = [os.fsdecode(b"caf\xe9"), "a\nb", "a%0Ab", "猫" * 80, "e\u2028f"]
    for number, name in enumerate(names):
        write_image(tmp_path / f"data/{name}.jpg", seed=number)
        write(tmp_path / f"data/{name}.txt", f"{number % 2} 0.5 0.5 0.{3 + number} 0.4")
    write(tmp_path / "data/classes.txt", "ellipse\ntriangle")
    write_image(tmp_path / f"data/{names[0]} unlabelled.jpg", seed=9)
    sys.stdout.reconfigure(errors="backslashreplace")
    settings = "split=all", "metric.iou=0.1"
    command("evaluate", *DATA, *settings, f"checkpoint={checkpoint}", "hydra.run.dir=out")
    assert results(tmp_path / "out")["map"] > 0
    assert read_back(*settings) == [results(tmp_path / "out")["ap"]] * 2
    assert len(list(tmp_path.glob("out/plots/worst/*"))) == len(names) + 1

    write(tmp_path / f"data/{names[0]}.txt", "0 0.5 0.5 0 0")
    command("check_data", *DATA, "hydra.run.dir=checked")
    problems = results(tmp_path / "checked")["problems"]
    assert any(f"{names[0]}.txt" in problem["message"] for problem in problems)


def test_awkward_class_names(command, read_back, tmp_path):
    names = ["x" * 300, "x" * 299 + "y", "猫" * 300, "a\rb", "Dog", "dog"]
    write_voc_folder(tmp_path / "data", names=[name.replace("\r", "&#13;") for name in names])
    found = [entry([4 + n, 8, 36, 32], names[n % 6], image_id=n) for n in range(12)]
    write(tmp_path / "found.json", json.dumps(found))
    command("evaluate", *DATA, "split=all", "detections=found.json", "hydra.run.dir=out")
    assert read_back("split=all") == [dict.fromkeys(names, 1)] * 2
    assert len({path.name.casefold() for path in tmp_path.glob("out/detections/voc/*")}) == 6
    command("check_data", *DATA, "hydra.run.dir=checked")
    assert sorted(results(tmp_path / "checked")["classes"]) == sorted(names)


def test_annotations_of_one_name_without_images(command, read_back, tmp_path):
    for folder, left in ("a", 1), ("b", 21):
        write(tmp_path / f"data/{folder}/1.xml", voc_xml(("cat", left, 1, left + 9, 10)))
    write(tmp_path / "found/comp4_det_all_cat.txt", "1#1 .9 1 1 10 10\n1#2 .8 21 1 30 10")
    command("evaluate", *DATA, "detections=found", "hydra.run.dir=out")
    assert read_back() == [{"cat": 1}] * 2


def predicted(source, left=20, **changes):
    found = [{"box": [left, 0, left + 10, 10], "score": 0.9, "class": "cat"}]
    return {"source": str(source), "width": 64, "height": 48, "detections": found} | changes


@pytest.fixture
def read_val(tmp_path):
    """The left edges of the boxes that a file gives for val's one image, and the notes."""
    write_coco_splits(tmp_path / "data")
    data = Custom(root=tmp_path / "data").load()

    def read(*entries, encoding="utf-8"):
        path = write(tmp_path / "found.json", json.dumps(entries), encoding)
        (found,), notes = read_results(path, data.splits["val"], data)
        return found.boxes[:, 0].tolist(), " ".join(notes)

    return read


def test_predicts_run_folder_scores_as_its_model(command, checkpoint, tmp_path):
    write_voc_folder(tmp_path / "data", names=("ellipse", "triangle"))
    model, settings = f"checkpoint={checkpoint}", (*DATA, "metric.iou=0.1", "worst_images=0")
    command("predict", model, "source=data", "min_score=0.001", "draw=false", "hydra.run.dir=p")
    command("evaluate", *settings, "detections=p", "hydra.run.dir=a")
    command("evaluate", *settings, model, "hydra.run.dir=b")
    assert results(tmp_path / "a")["ap"] == pytest.approx(results(tmp_path / "b")["ap"])
    assert results(tmp_path / "a")["map"] > 0


@pytest.mark.parametrize("root", ["{}/data", "/moved", "C:\\data"])
def test_an_image_of_the_same_name_in_another_split_is_not_counted(read_val, tmp_path, root):
    paths = {f"{root.format(tmp_path)}/{split}/1.jpg": box for split, box in BOXES.items()}
    assert read_val(*(predicted(path, box[0]) for path, box in paths.items()))[0] == [20]
    assert read_val(*(entry(box, file_name=path) for path, box in paths.items()))[0] == [20]
    with pytest.raises(UserError, match="none of its images"):
        read_val(predicted(next(iter(paths))))


def test_what_predict_left_out_is_noted(read_val, tmp_path):
    copy = shutil.copytree(tmp_path / "data/val", tmp_path / "copy/test") / "1.jpg"
    lefts, notes = read_val(predicted(copy), predicted("a.mp4", frame=0), encoding="utf-16")
    assert lefts == [20] and "1 frames of video" in notes and "no score below 0.9" in notes
    assert read_val(predicted("1.jpg", detections=[])) == ([], "")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([predicted("1.jpg", width=32)], "was 32×48 pixels"),
        ([predicted("1.mp4", frame=0)], "only frames of video"),
        ([predicted("1.jpg")] * 2, "listed twice"),
        ([predicted("/a/1.jpg"), predicted("/b/1.jpg")], "could both be"),
        ([predicted("1.jpg"), predicted("1.png")], "could both be"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(read_val, entries, message):
    with pytest.raises(UserError, match=message):
        read_val(*entries)


def test_a_damaged_prediction_gives_a_message(read_val):
    for value in None, [], [1], {}, "", "x\0/y", "\ud800/y", -1, float("nan"), [[1]] * 4, True:
        for key in "source", "width", "detections", "box", "score", "class":
            damaged = predicted("1.jpg")
            (damaged if key in damaged else damaged["detections"][0])[key] = value
            try:
                read_val(damaged)
            except UserError as error:
                assert "found.json" in str(error)


def test_reading_takes_little_more_memory_than_the_text(tmp_path):
    data = Shapes(train_images=1, val_images=0, test_images=1).load()
    box = np.random.default_rng(0).random(4).round(3).tolist()
    found = json.dumps([entry(box, "ellipse", file_name="test_00000")] * 20_000)
    path = write(tmp_path / "found.json", found)
    tracemalloc.start()
    try:
        assert len(read_results(path, data.splits["test"], data).detections[0]) == 20_000
        assert tracemalloc.get_traced_memory()[1] < 4 * len(found)
    finally:
        tracemalloc.stop()
