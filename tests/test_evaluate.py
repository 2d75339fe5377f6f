import csv
import json
import shutil
from html.parser import HTMLParser

import pytest
from helpers import TINY, TINY_MODEL, results, voc_xml, write, write_image, write_voc_folder

from yolo_lightning.models.checkpoint import load_network, snapshot, write_checkpoint
from yolo_lightning.models.provenance import Provenance

DATA = "data=custom", "data.root=data"


@pytest.fixture
def annotations(tmp_path):
    """No images. The cats are found in the order right, wrong, right; the dog is found."""
    write(tmp_path / "data/007.xml", voc_xml(("cat", 1, 1, 10, 10), ("dog", 21, 1, 30, 10)))
    write(tmp_path / "data/b c.xml", voc_xml(("cat", 1, 1, 10, 10)))
    cats = "007 0.9 1 1 10 10\r\n007 0.8 41 1 50 10\r\nb c 0.7 1 1 10 5\r\n"
    write(tmp_path / "found/comp4_det_test_cat.txt", "\ufeff" + cats)
    write(tmp_path / "found/comp4_det_test_Dog.txt", "007.jpg .5 21 1 30 10")
    write(tmp_path / "found/comp4_det_test_traffic_light.txt", "007 0.5 21 1 30 10")


@pytest.mark.parametrize(
    ("protocol", "cat"),
    [("voc07", (6 + 5 * 2 / 3) / 11), ("voc12", 5 / 6), ("coco", (51 + 5 * 2 / 3) / 101)],
)
def test_result_files_need_no_images(command, annotations, tmp_path, capsys, protocol, cat):
    settings = *DATA, f"metric.protocol={protocol}"
    command("evaluate", *settings, "detections=found", "hydra.run.dir=out")
    scored = results(tmp_path / "out")
    assert scored["ap"] == pytest.approx({"cat": cat, "dog": 1})
    assert (scored["protocol"], scored["split"], scored["images"]) == (protocol, "all", 2)
    assert list(scored["errors"].values()) == [0.75, 0, 0, 0, 0.25]
    assert "that the data lacks, ignored: traffic_light" in capsys.readouterr().out
    assert list(csv.reader((tmp_path / "out/confusion.csv").read_text().splitlines()))[1:] == [
        ["cat", "2", "0", "0"],
        ["dog", "0", "1", "0"],
        ["(poor box or duplicate)", "0", "0", "0"],
        ["(background)", "1", "0", "0"],
    ]
    by_coco = {"coco_ap50": (51 + 50 * 2 / 3) / 101, "coco_ap": (51 + 5 * 2 / 3) / 101}
    assert scored["by_class"]["cat"] == pytest.approx(
        {"objects": 2, "precision": 2 / 3, "recall": 1} | by_coco
    )
    assert list(scored["errors_pooled"].values()) == pytest.approx([2 / 3, 0, 0, 0, 1 / 3])
    for number, written in enumerate(["voc", "coco.json"]):
        command(
            "evaluate", *settings, f"detections=out/detections/{written}", f"hydra.run.dir={number}"
        )
        assert results(tmp_path / str(number))["ap"] == scored["ap"]


def test_result_files_can_be_suppressed_and_errors_compared(command, annotations, tmp_path):
    write(
        tmp_path / "found/comp4_det_test_cat.txt",
        "007 .9 1 1 10 10\n007 .8 1 1 10 9\nb c .7 1 1 10 9",
    )
    settings = *DATA, "detections=found", "metric.protocol=voc12"
    command("evaluate", *settings, "hydra.run.dir=raw")
    assert results(tmp_path / "raw")["ap"]["cat"] == pytest.approx(5 / 6)
    others = "compare_errors={other:[50,20,15,10,5]}"
    command("evaluate", *settings, "suppress=true", others, "hydra.run.dir=out")
    assert results(tmp_path / "out")["ap"]["cat"] == 1
    assert "other,0.5,0.2,0.15,0.1,0.05" in (tmp_path / "out/errors.csv").read_text()


def test_a_subset_of_classes(command, annotations, tmp_path):
    command("evaluate", *DATA, "detections=found", "classes=dog", "hydra.run.dir=out")
    assert (results(tmp_path / "out")["map"], results(tmp_path / "out")["ap"]) == (1, {"dog": 1})


def test_coco_results_go_by_names_not_ids(command, refusal, annotations, tmp_path):
    entry = {"image_id": 5, "category_id": 1, "bbox": [20, 0, 10, 10], "score": 0.5}
    own = {
        "images": [{"id": 5, "file_name": "x/007.png"}],
        "categories": [{"id": 1, "name": "dog"}],
    }
    write(tmp_path / "set.json", json.dumps(own | {"annotations": [entry]}))
    command("evaluate", *DATA, "detections=set.json", "hydra.run.dir=a")
    assert results(tmp_path / "a")["ap"] == {"cat": 0, "dog": 1}

    write(tmp_path / "list.json", json.dumps([entry]))
    assert "nothing names the category 1" in refusal("evaluate", *DATA, "detections=list.json")
    write(tmp_path / "truth/a.json", json.dumps(own | {"annotations": [entry]}))
    command("evaluate", "data=custom", "data.root=truth", "detections=list.json", "hydra.run.dir=b")
    assert results(tmp_path / "b")["ap"] == {"dog": 1}


def test_rescoring_reports_before_and_after(command, annotations, tmp_path):
    write(tmp_path / "yolo/comp4_det_test_cat.txt", "b c 0.6 1 1 10 10")
    settings = "detections=yolo", "rescore=found", "metric.protocol=voc12", "classes=[cat]"
    command("evaluate", *DATA, *settings, "hydra.run.dir=out")
    change = results(tmp_path / "out")["rescore"]
    assert (change["map_before"], change["map_after"]) == pytest.approx((5 / 6, 1))


@pytest.mark.parametrize(
    ("arguments", "line", "message"),
    [
        ("", "", "Give one of checkpoint"),
        ("detections=nowhere", "", "no such file"),
        ("detections=found classes=cow", "", "the data has no 'cow'"),
        ("detections=found split=test", "", "no test split"),
        ("detections=found similar=[[cat,lion]]", "", "no class 'lion'"),
        ("detections=bad", "007 0.5 1 1", "cat.txt, line 1: expected image score"),
        ("detections=bad", "007 nan 1 1 5 5", "'nan' is not a number"),
        ("detections=bad", "123 0.5 1 1 5 5", "none of its images"),
    ],
)
def test_bad_input(refusal, annotations, tmp_path, arguments, line, message):
    write(tmp_path / "bad/comp4_det_test_cat.txt", line)
    assert message in refusal("evaluate", *DATA, *arguments.split(), "hydra.run.dir=out")
    assert not (tmp_path / "out").exists()


def test_a_checkpoint_scores_as_it_did_in_training(command, tmp_path):
    mixed = "trainer.precision=bf16-mixed"
    command("train", *TINY, mixed, "trainer.max_epochs=6", "hydra.run.dir=run")
    trained, data = results(tmp_path / "run"), ["data.val_images=7", "data.test_images=9"]
    for split, key in ("test", "map"), ("val", "val_map"):
        settings = f"split={split}", f"hydra.run.dir={split}"
        command("evaluate", "checkpoint=run/checkpoints/best.ckpt", *data, *settings)
        assert results(tmp_path / split)["map"] == pytest.approx(trained[key]) != 0
    assert len(list((tmp_path / "test/plots/worst").iterdir())) > 3


def test_training_images_are_not_scored_unasked(command, tmp_path):
    for listing in write_voc_folder(tmp_path / "data").glob("*.txt"):
        listing.unlink()
    command("train", *TINY_MODEL, *DATA, "hydra.run.dir=run")
    command("evaluate", *DATA, "checkpoint=run", "hydra.run.dir=own")
    assert [results(tmp_path / "own")[key] for key in ("split", "images")] == [
        "val",
        results(tmp_path / "run")["images"],
    ]
    for index in range(12):
        write_image(tmp_path / f"data/images/{index}.jpg", seed=50 + index)
    command("evaluate", *DATA, "checkpoint=run", "hydra.run.dir=new")
    assert [results(tmp_path / "new")[key] for key in ("split", "images")] == ["all", 12]


def test_class_names_stay_text(command, tmp_path):
    names = ["=1+1", "../up", "$a_{$", "_猫"]
    write_voc_folder(tmp_path / "data", names=names)
    found = [
        {"image_id": n, "category_name": names[n % 4], "bbox": [4 + n, 8, 36, 32], "score": 1}
        for n in range(12)
    ]
    write(tmp_path / "found.json", json.dumps(found))
    command("evaluate", *DATA, "detections=found.json", "hydra.run.dir=a")
    command("evaluate", *DATA, "detections=a/detections/voc", "hydra.run.dir=b")
    assert results(tmp_path / "b")["ap"] == dict.fromkeys(names, 1)
    assert "'=1+1,1.0" in (tmp_path / "a/ap.csv").read_text("utf-8")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_and_the_labels_to_check(command, tmp_path, capsys):
    """Twelve objects of one class are found. Its rare twin has one label, on another of those."""
    common, rare = '"><script>a</script>', "{{ 6 * 7 }}"
    write(tmp_path / "data/classes.txt", f"{common}\n{rare}")
    entries = []
    for n in range(14):
        image = write_image(tmp_path / f"data/{n} & 'x' onload=y.jpg", seed=n)
        write(image.with_suffix(".txt"), f"{int(n == 12)} 0.5 0.5 0.5 0.5" * (n < 13))
        found = [{"box": [16, 12, 48, 36], "score": 0.9 - n / 100, "class": common}]
        found += [{"box": [0, 0, 4, 4], "score": 0.1, "class": rare}]
        entries.append({"source": str(image), "width": 64, "height": 48, "detections": found})
    write(tmp_path / "found.json", json.dumps(entries))
    command("evaluate", *DATA, "split=all", "detections=found.json", "hydra.run.dir=out")

    scored, printed = results(tmp_path / "out"), capsys.readouterr().out
    assert (scored["errors"]["correct"], scored["errors_pooled"]["correct"]) == (0.5, 12 / 13)
    assert "1 of the 2 classes in the mean of error types have fewer than 10" in printed
    assert scored["by_class"][rare]["precision"] is None
    _, *rows = csv.reader((tmp_path / "out/suspect_labels.csv").read_text().splitlines())
    box = ["16.0", "12.0", "48.0", "36.0"]
    assert [row[2:] for row in rows] == [
        ["wrong class", "0.78", rare, *box, common, *box, "0.78"],
        ["missing label", "0.77", *[""] * 5, common, *box, "0.77"],
    ]
    assert rows[0][1].endswith("12 & 'x' onload=y.jpg")
    assert len([*tmp_path.glob("out/plots/suspect_labels/*.jpg")]) == 2

    page = Page(tmp_path / "out/report.html")
    assert not page.tags & {"script", "onload", "link"}
    assert {common, rare, "12 & 'x' onload=y"} <= {*page.texts}
    assert [each[:15] for each in page.sources] == ["data:image/png;"] * 4 + ["data:image/jpeg"] * 4


def test_check_data_counts_and_lists_every_problem(command, refusal, tmp_path):
    root = write_voc_folder(tmp_path / "data")
    close = ("cat", 1, 1, 14, 14), ("dog", 2, 2, 15, 15), ("dog", 9, 9, 9, 9)
    write(root / "annotations/1.xml", voc_xml(*close))
    shutil.copy(root / "images/0.jpg", root / "images/2.jpg")
    command("check_data", *DATA, "data.val_fraction=0", "hydra.run.dir=out")
    checked = results(tmp_path / "out")
    assert checked["classes"] == ["cat", "dog"]
    assert {k: (v["images"], v["boxes"]) for k, v in checked["splits"].items()} == {
        "train": (8, 9),
        "test": (4, 4),
    }
    assert checked["splits"]["train"]["boxes_by_class"] == {"cat": 5, "dog": 4}
    assert checked["collisions"]["10"] == pytest.approx({"lost": 1 / 9, "best_recall": 8 / 9})
    assert checked["collisions"]["28"]["lost"] == pytest.approx(1 / 9)
    assert [problem["kind"] for problem in checked["problems"]] == [
        "boxes without area, dropped",
        "duplicate images in both train and test",
    ]

    for index in range(1, 12):
        write(root / f"images/{index}.jpg", "")
    assert "and 1 more" in refusal("check_data", *DATA, "hydra.run.dir=bad")
    assert sum(each["kind"] == "error" for each in results(tmp_path / "bad")["problems"]) == 11


def test_a_threshold_is_chosen_on_val_alone(command, tmp_path, capsys):
    """The scores are 0.9, 0.6, 0.3 and 0.1, and only the first two are right."""
    for split in "train", "val", "test":
        boxes = ("cat", 1, 1, 10, 10), ("cat", 21, 1, 30, 10)
        write(tmp_path / f"data/{split}/{split}.xml", voc_xml(*boxes))
        rows = zip((0.9, 0.6, 0.3, 0.1), (1, 21, 41, 51), strict=True)
        lines = (f"{split} {score} {left} 1 {left + 9} 10\n" for score, left in rows)
        write(tmp_path / f"{split}-found/comp4_det_test_cat.txt", "".join(lines))
        settings = f"split={split}", f"detections={split}-found", f"hydra.run.dir={split}"
        command("evaluate", *DATA, *settings)
    assert results(tmp_path / "val")["best_f1"] == pytest.approx(
        {"min_score": 0.45, "f1": 1, "precision": 1, "recall": 1, "source": "val"}
    )
    for split in "train", "test":
        assert results(tmp_path / split)["best_f1"] == pytest.approx(
            {"min_score": 0.2, "f1": 0.8, "precision": 2 / 3, "recall": 1, "source": "default"}
        )
        assert "(background),1,0" in (tmp_path / split / "confusion.csv").read_text()
    assert capsys.readouterr().out.count("min_score=0.45") == 1


def test_other_splits_use_the_threshold_in_the_model(command, checkpoint, tmp_path):
    network = load_network(checkpoint)
    network.provenance = Provenance(min_score=0.23, precision="fp32")
    write_checkpoint(tmp_path / "model.ckpt", snapshot(network))
    command("evaluate", "checkpoint=model.ckpt", "data.test_images=9", "hydra.run.dir=out")
    scored = results(tmp_path / "out")
    assert (scored["best_f1"]["min_score"], scored["best_f1"]["source"]) == (0.23, "model")
    assert scored["precision"] == "fp32"
    found = json.loads((tmp_path / "out/detections/coco.json").read_bytes())
    _, *rows = csv.reader((tmp_path / "out/confusion.csv").read_text().splitlines())
    counted = sum(int(count) for row in rows for count in row[1:-1])
    assert 0 < counted == sum(each["score"] > 0.23 for each in found) < len(found)
