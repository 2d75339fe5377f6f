"""A run may share its folder with data. It hides none of that, and adds nothing to it."""

import json
import shutil

import pytest
from helpers import TINY, results, voc_xml, write, write_image

from yolo_lightning.data.custom import Custom
from yolo_lightning.data.folder import walk
from yolo_lightning.inference.sources import find_inputs

SHAPES = "data.train_images=8", "data.val_images=3", "data.test_images=3"


def labelled(folder, *names):
    images = [write_image(folder / f"{name}.jpg") for name in names]
    box = voc_xml(("cat", 1, 1, 20, 20))
    return {*images, *(write(image.with_suffix(".xml"), box) for image in images)}


@pytest.mark.parametrize("name", ["train", "evaluate", "predict", "export", "check_data", "report"])
def test_only_the_outputs_are_skipped(command, checkpoint, tmp_path, name):
    run = tmp_path / "data/images"
    own = labelled(run, "a", "more/b")
    if name == "report":
        command("train", *TINY, "trainer.max_epochs=1", "hydra.run.dir=trained")
    settings = {
        "train": [*TINY, "trainer.max_epochs=1"],
        "evaluate": [f"checkpoint={checkpoint}", *SHAPES],
        "predict": [f"checkpoint={checkpoint}", "source=data"],
        "export": [f"checkpoint={checkpoint}", "format=weights", *SHAPES],
        "check_data": SHAPES,
        "report": ["runs=trained"],
    }
    command(name, *settings[name], f"hydra.run.dir={run}")
    own |= labelled(run, "images/c", "plots/d", "videos/e", "detections/f")
    assert {*walk(tmp_path / "data")} == {*walk(run)} == own
    images = {path for path in own if path.suffix == ".jpg"}
    assert {*find_inputs("data/**/*.*")} == {*find_inputs("data/**")} == images


def test_data_is_the_same_after_a_prediction_inside_it(command, checkpoint, tmp_path):
    labelled(tmp_path / "data", "a/1", "a/2", "b/3", "b/4")
    for run in "data/b", "data":
        command("predict", f"checkpoint={checkpoint}", "source=data", f"hydra.run.dir={run}")
    (tmp_path / "data/config.yaml").unlink()  # as a killed run leaves it
    command("check_data", "data=custom", "data.root=data", "hydra.run.dir=out")
    checked = results(tmp_path / "out")
    assert sum(split["images"] for split in checked["splits"].values()) == 4
    assert checked["problems"] == []
    assert len(find_inputs("data/images")) == len(find_inputs("data/images/*/*.jpg")) == 4


def test_drawn_copies_are_not_taken_for_the_images_beside_annotations(
    command, checkpoint, tmp_path
):
    image = write_image(tmp_path / "data/JPEGImages/1.jpg")
    write(tmp_path / "data/Annotations/1.xml", voc_xml(("cat", 1, 1, 20, 20)))
    command("predict", f"checkpoint={checkpoint}", "source=data", "hydra.run.dir=data")
    splits = Custom(root=tmp_path / "data/Annotations").load().splits
    assert [sample.path for part in splits.values() for sample in part] == [image]


def test_a_prediction_without_a_record_is_known_by_its_config(command, checkpoint, tmp_path):
    own = labelled(tmp_path / "data", "a")
    command("predict", f"checkpoint={checkpoint}", "source=data", "hydra.run.dir=data")
    shutil.copytree("data", "copy", ignore=shutil.ignore_patterns(".*"))
    assert {path.name for path in walk(tmp_path / "copy")} == {path.name for path in own}

    for name in "config.yaml", "detections.json":  # the user takes the folder over
        (tmp_path / "data" / name).unlink()
    assert tmp_path / "data/images/a.jpg" in walk(tmp_path / "data")


@pytest.mark.parametrize("config", ["names: [cat]", "- a", "{", "source: camera"])
def test_a_config_of_the_users_own_hides_nothing(tmp_path, config):
    own = labelled(tmp_path, "set/images/a")
    own |= {write(tmp_path / "set/config.yaml", config)}
    own |= {write(tmp_path / "set/results.json", json.dumps({}))}
    assert {*walk(tmp_path)} == own
