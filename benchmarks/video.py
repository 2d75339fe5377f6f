"""`predict` on a video at 720p, with drawing and encoding, beside decoding and encoding alone.

    python benchmarks/video.py CLIP MODEL ...

The clip is first scaled to 1280×720. A model is anything that `checkpoint=` takes. The start of
the command is not counted.
"""

import argparse
import contextlib
import io
import re
import tempfile
import time
from pathlib import Path

import cv2

from yolo_lightning import run
from yolo_lightning.inference.frames import batches_of
from yolo_lightning.inference.video import Frame, VideoFile, VideoWriter

SIZE = 1280, 720


def copy(source: Path, target: Path) -> float:
    """In frames a second. Decoding and encoding overlap, as they do in `predict`."""
    video, began, count = VideoFile(source), time.perf_counter(), 0
    with contextlib.closing(VideoWriter(target, video.rate)) as writer:
        for frames in batches_of(video):
            for image, seconds in frames:
                fits = image.shape[1::-1] == SIZE
                writer.write(Frame(image if fits else cv2.resize(image, SIZE), seconds))
            count += len(frames)
    return count / (time.perf_counter() - began)


def main(clip: Path, models: list[str], place: Path) -> None:
    copy(clip, source := place / "720p.mp4")
    print(f"the codecs alone: {copy(source, place / 'copy.mp4'):.0f} frames/s")
    for number, model in enumerate(models):
        folder = place / str(number)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            run("predict", f"checkpoint={model}", f"source={source}", f"hydra.run.dir={folder}")
        print(f"{model}: {re.findall(r'[0-9.]+ frames/s', output.getvalue())[-1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("models", nargs="+")
    with tempfile.TemporaryDirectory() as temporary:
        main(**vars(parser.parse_args()), place=Path(temporary))
