"""`experiment=finetune` on each of some folders: its scores by COCO's rule, time and memory.

    python benchmarks/finetuning.py FOLDER ... [--split val] [--keep DIR] [--set KEY=VALUE ...]

A row is scored on the folder's test split if it has one. While tuning, use `--split val`, which
prints no test score. The times are the whole command's, and the memory its peak.
"""

import argparse
import tempfile
from pathlib import Path

from measure import command

from yolo_lightning.system.run_folder import RunFolder


def row(data: Path, split: str, settings: list[str], place: Path) -> str:
    run, scored = RunFolder(place / "run"), RunFolder(place / "scored")
    source = "data=custom", f"data.root={data}"
    cost = command("train", "experiment=finetune", *source, *settings, f"hydra.run.dir={run.path}")
    results = run.read_results()
    if split not in ("auto", results["split"]):
        command(
            "evaluate",
            f"checkpoint={run.path}",
            f"split={split}",
            *source,
            f"hydra.run.dir={scored.path}",
        )
        results = scored.read_results()
    figures = [f"{results['coco'][key]:.3f}" for key in ("ap50", "ap")] + [f"{results['map']:.3f}"]
    cells = data.name, f"{results['split']}, {results['images']} images", *figures
    times = (f"{seconds / 60:.1f} min" for seconds in (cost.seconds, cost.cpu_seconds))
    return f"| {' | '.join([*cells, *times])} | {cost.gigabytes:.1f} GB |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--split", default="auto", choices=["auto", "val", "test"])
    parser.add_argument("--set", nargs="*", default=[], help="further settings of train")
    parser.add_argument("--keep", type=Path, help="a folder in which the runs stay")
    arguments = parser.parse_args()
    print("| Data | Split | AP50 | AP | 11-point | Time | CPU time | Memory |\n" + "|---" * 8 + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as place:
            runs = (arguments.keep or Path(place)).absolute() / folder.absolute().name
            print(row(folder.absolute(), arguments.split, arguments.set, runs), flush=True)
