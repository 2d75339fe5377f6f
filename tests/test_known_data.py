"""A run knows its data, and a model knows what it trained on."""

import shutil
import signal

import pytest
from helpers import (
    TINY,
    TINY_MODEL,
    assert_same_weights,
    contents,
    results,
    signal_at,
    write,
    write_blocks,
)

from yolo_lightning.system.run_folder import RunFolder

DATA = "data=custom", "data.root=data"
RUN = *TINY_MODEL, *DATA


@pytest.fixture
def data(tmp_path):
    return write_blocks(tmp_path / "data")


def relabel(root):
    write(root / "7.txt", "1 0.5 0.5 0.2 0.2")


def repaint(root):
    shutil.move(write_blocks(root.with_name("other"), 1, first=99) / "99.png", root / "7.png")


def remove(root):
    for name in "7.png", "7.txt":
        (root / name).unlink()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (relabel, "1 with other labels or in another split (first: "),
        (repaint, "1 missing"),
        (remove, "of its images, 1 missing"),
        (lambda root: write_blocks(root, 3, first=100), "3 new (first: "),
        (lambda root: write(root / "classes.txt", "blue\nred"), "its classes are different"),
        (lambda root: write(root / "test.txt", "1\n2"), "2 with other labels or in another split"),
    ],
)
def test_resuming_refuses_other_data(command, refusal, data, tmp_path, change, message):
    command("train", *RUN, "hydra.run.dir=run")
    before = contents(tmp_path / "run")
    change(data)
    for longer in ["trainer.max_epochs=4"], []:
        said = refusal("train", "resume=run", *longer)
        assert message in said and "init_from=" in said
        assert contents(tmp_path / "run") == before


def test_moved_and_renamed_data_is_the_same_data(command, data, tmp_path, monkeypatch):
    command("train", *RUN, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 3, signal.SIGTERM)
        command("train", *RUN, "hydra.run.dir=broken")
    moved = data.rename(tmp_path / "moved")
    for path in list(moved.glob("[0-9]*")):
        path.rename(moved / f"photo {999 - int(path.stem)}{path.suffix}")
    # Nor does the run depend on how a later release would hold out.
    monkeypatch.setattr("yolo_lightning.data.source.hold_out", None)
    command("train", "resume=broken", "data.root=moved")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    assert results(tmp_path / "whole")["data_id"] == results(tmp_path / "broken")["data_id"]


def test_copies_of_scored_images_are_not_trained_on(command, data, tmp_path, capsys):
    for end in "png", "txt":
        shutil.copy(data / f"0.{end}", data / f"copy.{end}")
    write(data / "test.txt", "0\n1\n2")
    command("train", *RUN, "hydra.run.dir=run")
    assert "training images that test has too, not trained on: 1" in capsys.readouterr().out
    assert [results(tmp_path / "run")[key] for key in ("images", "trained_on")] == [3, 0]
    command("train", "resume=run", "trainer.max_epochs=3")
    command("evaluate", *DATA, "checkpoint=run", "hydra.run.dir=out")
    assert results(tmp_path / "out")["map"] == pytest.approx(results(tmp_path / "run")["map"])
    assert results(tmp_path / "out")["images"] == 3


def scored(command, tmp_path, *settings):
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    command("evaluate", *DATA, "checkpoint=run", *settings, "hydra.run.dir=out")
    return [results(tmp_path / "out")[key] for key in ("split", "images", "trained_on")]


def test_the_default_split_has_no_training_image(command, data, tmp_path, capsys):
    command("train", *RUN, "data.split_seed=5", "data.val_fraction=0.25", "hydra.run.dir=run")
    held = results(tmp_path / "run")["images"]
    assert scored(command, tmp_path) == ["val", held, 0]
    assert results(tmp_path / "out")["map"] == pytest.approx(results(tmp_path / "run")["map"])

    assert scored(command, tmp_path, "split=val") == ["val", 5, 0]  # a tenth, by default
    assert scored(command, tmp_path, "split=all") == ["all", 48, 48 - held]
    assert f"trained on {48 - held} of the 48 images" in capsys.readouterr().out

    write_blocks(data, 4, first=100)
    write(
        data / "test.txt",
        "\n".join(map(str, range(104)[100:])) + "\n" + "\n".join(map(str, range(20))),
    )
    split, images, seen = scored(command, tmp_path)
    assert (split, seen) == ("test", 0) and 4 <= images < 24


def test_a_model_that_learnt_every_image_has_no_default_split(command, refusal, data, tmp_path):
    command("train", *RUN, "data.val_fraction=0", "hydra.run.dir=run")
    assert [results(tmp_path / "run")[key] for key in ("split", "trained_on")] == ["train", 48]
    assert "has trained on all 48 images" in refusal("evaluate", *DATA, "checkpoint=run")
    write_blocks(data, 6, first=100)
    assert scored(command, tmp_path)[1:] == [6, 0]


def test_init_from_passes_on_what_was_learnt(command, data, tmp_path):
    command("train", *RUN, "data.val_fraction=0", "hydra.run.dir=first")
    write_blocks(data, 12, first=100)
    command("train", *RUN, "init_from=first", "hydra.run.dir=run")
    assert results(tmp_path / "run")["trained_on"] == 0 < results(tmp_path / "run")["images"]
    trained = results(tmp_path / "run")
    for split in "auto", "val":
        assert scored(command, tmp_path, f"split={split}") == ["val", trained["images"], 0]
        assert results(tmp_path / "out")["map"] == pytest.approx(trained["map"])


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_without_its_last_checkpoint_is_not_started_again(
    command, refusal, tmp_path, finished
):
    command("train", *TINY, "hydra.run.dir=run")
    folder = RunFolder(tmp_path / "run")
    folder.last.unlink()
    if not finished:
        folder.results.unlink()
    before = contents(folder.path)
    assert f"init_from={folder.path}" in refusal("train", "resume=run", "trainer.max_epochs=4")
    assert contents(folder.path) == before


def test_a_run_without_its_best_checkpoint_scores_the_weights_that_it_has(command, tmp_path):
    command("train", *TINY, "hydra.run.dir=run")
    folder = RunFolder(tmp_path / "run")
    folder.best.unlink()
    command("train", "resume=run")
    command("evaluate", "checkpoint=run", "data.test_images=9", "hydra.run.dir=out")
    assert results(tmp_path / "out")["map"] == pytest.approx(results(folder.path)["map"])
