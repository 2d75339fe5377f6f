"""One image at a time, from decoded frame to final boxes, beside Ultralytics YOLO11n at 448 px.

    python benchmarks/latency.py CHECKPOINT VOCDEVKIT PEER_PYTHON

CHECKPOINT is one for VOC's classes.
PEER_PYTHON belongs to an environment of its own with ultralytics, openvino and nncf, since
Ultralytics is under the AGPL. It runs offline with untrained weights, which find nothing and so
spare it the cost of NMS. The two take turns, and the best of the rounds' medians counts.
Give it torch 2.14: its export to OpenVINO needs `torch.jit.trace`, which 2.16 lacks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 2
TIMING = """
frames = [cv2.imread(str(path)) for path in sorted(Path("images").iterdir())]
times = []
for frame in frames * 2:
    began = time.perf_counter()
    detect(frame)
    times.append(time.perf_counter() - began)
print(1000 * statistics.median(times[len(frames):]))
"""
IMPORTS = "import cv2, statistics, sys, time\nfrom pathlib import Path\n"
OURS = """
from yolo_lightning import Detector
detector = Detector.load(sys.argv[1])
detect = lambda frame: detector(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
"""
PEER = """
sys.modules["openvino_telemetry"] = None
from ultralytics import YOLO
import os, torch
model = YOLO(sys.argv[1], task="detect")
def detect(frame):
    if sys.argv[2:]:
        torch.set_num_threads(os.cpu_count())  # by default it leaves a core unused
    return model.predict(frame, imgsz=448, verbose=False)
"""
PEER_EXPORT = """
sys.modules["openvino_telemetry"] = None
from ultralytics import YOLO
Path("data.yaml").write_text(f"path: {Path.cwd()}\\ntrain: images\\nval: images\\nnames: [a]")
YOLO("yolo11n.yaml").save("yolo11n.pt")
YOLO("yolo11n.pt").export(format="openvino", imgsz=448)
YOLO("yolo11n.pt").export(format="openvino", imgsz=448, int8=True, data="data.yaml")
"""


def main(checkpoint: Path, devkit: Path, peer: Path) -> None:
    checkpoint, devkit = checkpoint.absolute(), devkit.absolute()
    with tempfile.TemporaryDirectory() as place:
        offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": place}
        env = os.environ | offline

        def run(*command: object) -> str:
            return subprocess.check_output(list(map(str, command)), cwd=place, env=env, text=True)

        Path(place, "images").mkdir()
        for image in sorted((devkit / "VOC2007/JPEGImages").iterdir())[:100]:
            Path(place, "images", image.name).write_bytes(image.read_bytes())
        run(peer.absolute(), "-c", IMPORTS + PEER_EXPORT)
        for precision in ("fp32", "int8"):
            settings = [f"checkpoint={checkpoint}", "format=openvino", f"precision={precision}"]
            if precision == "int8":
                settings += ["data=voc2007", f"data.root={devkit}", "data.val_fraction=0.01"]
                settings += ["calibration_images=50"]
            run(
                sys.executable,
                "-m",
                "yolo_lightning.export",
                *settings,
                f"hydra.run.dir={precision}",
            )

        for name, ours, theirs in [
            ("PyTorch, defaults", checkpoint, ["yolo11n.pt"]),
            ("PyTorch, all cores", checkpoint, ["yolo11n.pt", "all cores"]),
            ("OpenVINO, float", "fp32", ["yolo11n_openvino_model"]),
            ("OpenVINO, int8", "int8", ["yolo11n_int8_openvino_model"]),
        ]:
            sides = (sys.executable, OURS, [ours]), (peer.absolute(), PEER, theirs)
            rounds = [
                [
                    float(run(python, "-c", IMPORTS + code + TIMING, *model).split()[-1])
                    for python, code, model in sides
                ]
                for _ in range(ROUNDS)
            ]
            a, b = map(min, zip(*rounds, strict=True))
            print(
                f"{name:<18} ours {a:.1f} ms ({1000 / a:.0f}/s)  YOLO11n {b:.1f} ms  {b / a:.2f}×"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("checkpoint", "devkit", "peer"):
        parser.add_argument(argument, type=Path)
    main(**vars(parser.parse_args()))
