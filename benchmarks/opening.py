"""How the time and memory to open a data set grow from 10,000 images to 100,000.

    python benchmarks/opening.py

The images are 64 px JPEGs with three boxes each, so that decoding does not hide the rest. They
are all different, and then all alike, which is the other extreme for the search for near-copies.
Each is opened a second time too, from the cache.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from yolo_lightning.data.cache import SETTLED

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


def opened(root: Path, name: str) -> list[float]:
    """Seconds and megabytes."""
    env = os.environ | {"XDG_CACHE_HOME": str(root.with_name("cache"))}
    output = subprocess.check_output([sys.executable, "-c", OPEN, root, name], env=env)
    return list(map(float, output.split()))


if __name__ == "__main__":
    for alike, count in itertools.product((False, True), (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as place:
            (root := Path(place, "data")).mkdir()
            # Apart, since the process that is measured starts with its parent's peak memory.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_data, root, count, alike).result()
            time.sleep(SETTLED)
            for name in ("yolo",) if alike else ("voc", "coco", "yolo"):
                (first, memory), (again, _) = opened(root, name), opened(root, name)
                print(f"{name + ', alike' * alike:<12}{count:>8,}", end="")
                print(
                    f"{first:6.1f} s {memory:4.0f} MB; again {again:4.1f} s, {first / again:.0f}×"
                )
