"""How the time and memory to open a data set grow from 10,000 images to 100,000.

    python benchmarks/opening.py

The images are 64 px JPEGs with three boxes each, so that decoding does not hide the rest. They
are all different, and then all alike, which is the other extreme for the search for near-copies.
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


def picture(seed: int) -> bytes:
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return cv2.imencode(".jpg", cv2.resize(coarse, (64, 64)))[1].tobytes()


def write_data(root: Path, count: int, alike: bool) -> None:
    for name in ("images", "labels", "annotations"):
        (root / name).mkdir()
    xml = f"<annotation>{f'<object><name>a</name>{BOX}</object>' * 3}</annotation>"
    for n in range(count):
        (root / f"images/{n}.jpg").write_bytes(picture(0 if alike else n) + b"%d" % n)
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


def measure(count: int, alike: bool) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as place:
        write_data(Path(place), count, alike)
        return {
            name: [
                *map(
                    float,
                    subprocess.check_output([sys.executable, "-c", OPEN, place, name]).split(),
                )
            ]
            for name in (("yolo",) if alike else ("voc", "coco", "yolo"))
        }


if __name__ == "__main__":
    for alike in False, True:
        small, large = measure(10_000, alike), measure(100_000, alike)
        for name in small:
            (t0, m0), (t1, m1) = small[name], large[name]
            print(f"{name + ', alike' * alike:<13}{t0:.1f} to {t1:.1f} s ({t1 / t0:.1f}×)", end="")
            print(f"  {m0:.0f} to {m1:.0f} MB ({m1 / m0:.1f}×)")
