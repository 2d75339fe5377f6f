import csv
import json
import os
import shutil
import sys

import pytest
from helpers import write

from yolo_lightning.system.run_folder import RunFolder


def fake_run(path, val, test=0.5, status="finished", seed=0, choice="yolo", more=None, **loss):
    folder = RunFolder(path)
    folder.write_config(
        {
            "seed": seed,
            "trainer": {},
            "metric": {"protocol": "voc07", "iou": 0.5},
            "logger": {"id": path.name},
            "model": {"trunk": {"layers": choice}},
            "loss": loss,
            "invocation": {"choices": {"model": choice}, "keys": ["model", "loss.a", "loss.b"]},
        }
        | (more or {})
    )
    header = "step,train/loss,val/map,val/ap/<i>y</i>"
    write(folder.metrics, f"{header}\n4,2.0,{val},{val}\n8,1.0,0.01,0.01\n12,0.9,0.9")
    if status:
        ended = {"status": status, "val_map": val, "map": test, "split": "test"}
        ended |= {"val_coco": {"ap50": val + 0.1, "ap": val / 2}} if val > 0.2 else {}
        write(folder.results, json.dumps(ended))


def later_run(path, val, data_id="aa", root="/data", chosen=(), typed=(), more=None, **settings):
    """With the keys that runs have had since they began to record their data."""
    invocation = {
        **{"id": path.name, "data_id": data_id, "chosen": [*chosen], "keys": ["model", *typed]},
        "choices": {"model": "yolo", "callbacks": "default", "logger": path.name},
    }
    added = {
        "module": {"_target_": "yolo_lightning.YoloModule"},
        "callbacks": {"summary": {"depth": 1}},
        "logger": {"save_dir": path.name},
        "data": {"root": root, "image_size": 32},
    }
    fake_run(path, val, more=added | {"invocation": invocation} | (more or {}), **settings)


def ranking(rows):
    return [(row["rank"], row["runs"], round(float(row["val_map"]), 3)) for row in rows]


def report(command, tmp_path):
    command("report", "runs=sweep", "hydra.run.dir=out")
    rows = list(csv.DictReader((tmp_path / "out/report.csv").read_text("utf-8").splitlines()))
    return rows, (tmp_path / "out/report.html").read_text("utf-8")


def test_ranks_on_validation_with_spread_over_seeds(command, tmp_path):
    sweep = tmp_path / "sweep"
    fake_run(sweep / "a", 0.2, test=0.9, a=1, b=1)
    fake_run(sweep / "b", 0.3, test=0.1, a=1, b=2)
    fake_run(sweep / "c", 0.5, test=0.1, a=1, b=2, seed=1)
    fake_run(sweep / "d", 0.1, status=None, a=1, b=2, seed=2)
    fake_run(sweep / "e", 0.8, status=None, a=2, b=1)
    fake_run(sweep / "f", 0.9, test=None, status="diverged", a=2, b=2)

    rows, page = report(command, tmp_path)

    assert [(row["rank"], row["loss.a"], row["loss.b"], row["status"]) for row in rows] == [
        ("1", "1", "2", "2 finished, 1 unfinished"),
        ("2", "1", "1", "1 finished"),
        ("3", "2", "1", "1 unfinished"),
        ("", "2", "2", "1 diverged"),
    ]
    assert [float(row["val_map"]) for row in rows[:3]] == pytest.approx([0.4, 0.2, 0.8])
    assert float(rows[0]["val_std"]) == pytest.approx(0.02**0.5)
    coco = [float(rows[0][key]) for key in ("val_ap50", "val_ap", "val_ap_std")]
    assert coco == pytest.approx([0.5, 0.2, 0.005**0.5]) and rows[1]["val_ap"] == ""
    assert (tmp_path / "out/report.png").read_bytes().startswith(b"\x89PNG")
    assert 'class="heat"' in page and "0.400 <small>± 0.141" in page
    assert "http" not in page.replace(page[page.index("base64") :].split('"')[0], "")


def test_names_stay_text_and_a_choice_is_one_column(command, tmp_path):
    fake_run(tmp_path / "sweep/=1+1", 0.4, choice="<b>x</b>")
    fake_run(tmp_path / "sweep/<u>z", 0.3, choice="@cmd")
    rows, page = report(command, tmp_path)
    assert list(rows[0])[:3] == ["rank", "model", "val_map"]
    assert [(row["model"], row["runs"]) for row in rows] == [
        ("<b>x</b>", "'=1+1"),
        ("'@cmd", "<u>z"),
    ]
    for name in ("<b>x</b>", "<i>y</i>", "<u>z"):
        assert name not in page and name.replace("<", "&lt;").replace(">", "&gt;") in page


def test_a_copy_or_a_repeated_seed_counts_once(command, tmp_path, capsys):
    sweep = tmp_path / "sweep"
    later_run(sweep / "a", 0.2)
    later_run(sweep / "b", 0.4, seed=1)
    later_run(sweep / "c", 0.9, seed=1)
    shutil.copytree(sweep / "a", sweep / "a backup")
    shutil.copytree(sweep / "a", sweep / "0 early")
    (sweep / "0 early/results.json").unlink()
    rows, page = report(command, tmp_path)
    assert ranking(rows) == [("1", "a b", 0.3)] and rows[0]["status"] == "2 finished"
    for text in page, capsys.readouterr().out:
        assert "a backup is a copy of a," in text and "c repeats seed 1 of b," in text


def test_each_data_set_and_protocol_is_ranked_by_itself(command, tmp_path, capsys):
    sweep = tmp_path / "sweep"
    later_run(sweep / "a", 0.2)
    later_run(sweep / "moved", 0.4, seed=1, root="/moved", more={"trust_code": True})
    later_run(sweep / "b", 0.5, lr=2)
    later_run(sweep / "relabelled", 0.9, seed=2, data_id="bb", status=None)
    later_run(sweep / "strict", 0.1, more={"metric": {"protocol": "voc07", "iou": 0.75}})
    rows, page = report(command, tmp_path)
    assert list(rows[0])[:5] == ["data", "protocol", "rank", "loss.lr", "val_map"]
    assert ranking(rows) == [
        ("1", "b", 0.5),
        ("2", "a moved", 0.3),
        ("1", "strict", 0.1),
        ("1", "relabelled", 0.9),
    ]
    assert [row["data"] for row in rows] == ["/data (aa)"] * 3 + ["/data (bb)"]
    assert page.count("Ranked on") == capsys.readouterr().out.count("Ranked on") == 3


def test_runs_of_an_earlier_release_join_by_their_data_settings(command, tmp_path):
    sweep, data = tmp_path / "sweep", {"root": "/data", "image_size": "auto"}
    fake_run(sweep / "old", 0.2, more={"data": data}, _target_="yolo_lightning.loss.PaperLoss")
    fake_run(sweep / "other", 0.9, seed=3, more={"data": data | {"split_seed": 1}})
    moved = {"_target_": "yolo_lightning.losses.paper.PaperLoss", "chosen": ["data.image_size"]}
    later_run(sweep / "new", 0.4, seed=1, **moved)
    stopping = {"callbacks": {"summary": {"depth": 1}, "stop": {"patience": 3}}}
    later_run(sweep / "early", 0.1, seed=2, typed=["callbacks.stop"], more=stopping, **moved)
    rows, _ = report(command, tmp_path)
    assert ranking(rows) == [("1", "new old", 0.3), ("2", "early", 0.1), ("1", "other", 0.9)]
    assert not {"module._target_", "callbacks", "data.image_size"} & rows[0].keys()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("quote", ["", '"'])
def test_awkward_names(command, tmp_path, quote):
    name = os.fsdecode(b"caf\xe9\n")
    later_run(tmp_path / "sweep" / name, 0.4, root=name, more={"init_from": name})
    later_run(tmp_path / "sweep/b", 0.3, data_id="bb")
    columns = ["val/ap/a\rb", "val/ap/c\u2028d", "val/ap/" + "e" * 300]
    header = ",".join(f"{quote}{column}{quote}" for column in columns)
    folder = RunFolder(tmp_path / "sweep/b")
    write(folder.metrics, f'step,val/map,{header},"val/ap/f\r\ng"\r\n4,0.3,1,1,1,1\r\n')
    assert list(folder.read_metrics()[0]) == ["step", "val/map", *columns, "val/ap/f\r\ng"]
    sys.stdout.reconfigure(errors="backslashreplace")
    assert "caf\\udce9" in report(command, tmp_path)[1]


def test_a_folder_without_runs_is_named(refusal, tmp_path):
    assert f"no trainings in {tmp_path}" in refusal("report", "runs=.")
