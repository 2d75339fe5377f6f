import csv
import json

import pytest
from helpers import write

from yolo_lightning.system.run_folder import RunFolder


def fake_run(path, val, test=0.5, status="finished", seed=0, choice="yolo", **loss):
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
    )
    header = "step,train/loss,val/map,val/ap/<i>y</i>"
    write(folder.metrics, f"{header}\n4,2.0,{val},{val}\n8,1.0,0.01,0.01\n12,0.9,0.9")
    if status:
        ended = {"status": status, "val_map": val, "map": test, "split": "test"}
        write(folder.results, json.dumps(ended))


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


def test_a_folder_without_runs_is_named(refusal, tmp_path):
    assert f"no trainings in {tmp_path}" in refusal("report", "runs=.")
