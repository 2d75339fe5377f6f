"""How the time and memory to open a data set grow from 10,000 images to 100,000.

    python benchmarks/opening.py

The images are 64 px JPEGs with three boxes each, so that decoding does not hide the rest.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

OPEN = """
import resource, sys, time
from yolo_lightning.data.custom import Custom
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
began, before = time.perf_counter(), peak()
data = Custom(root=sys.argv[1], format=sys.argv[2]).load()
data.problems.raise_errors()
print(time.perf_counter() - began, peak() - before)
"""
BOX = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"


def write_data(root: Path, count: int) -> None:
    for name in ("images", "labels", "annotations"):
        (root / name).mkdir()
    jpeg = cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1].tobytes()
    xml = f"<annotation>{f'<object><name>a</name>{BOX}</object>' * 3}</annotation>"
    for n in range(count):
        (root / f"images/{n}.jpg").write_bytes(jpeg + b"%d" % n)  # no two alike
        (root / f"labels/{n}.txt").write_text("0 0.4 0.4 0.5 0.5\n" * 3)
        (root / f"annotations/{n}.xml").write_text(xml)
    box = {"category_id": 1, "bbox": [8, 8, 32, 32]}
    coco = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(count)],
        "annotations": [{"id": n, "image_id": n // 3, **box} for n in range(3 * count)],
        "categories": [{"id": 1, "name": "a"}],
    }
    (root / "instances.json").write_text(json.dumps(coco))
    (root / "classes.txt").write_text("a")


def measure(count: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as place:
        write_data(Path(place), count)
        return {
            name: [
                *map(
                    float,
                    subprocess.check_output([sys.executable, "-c", OPEN, place, name]).split(),
                )
            ]
            for name in ("voc", "coco", "yolo")
        }


if __name__ == "__main__":
    small, large = measure(10_000), measure(100_000)
    for name in small:
        (t0, m0), (t1, m1) = small[name], large[name]
        print(f"{name:<5}{t0:.1f} to {t1:.1f} s ({t1 / t0:.1f}×)  ", end="")
        print(f"{m0:.0f} to {m1:.0f} MB ({m1 / m0:.1f}×)")
