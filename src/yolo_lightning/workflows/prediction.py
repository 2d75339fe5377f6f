"""What `predict` does with images, videos and cameras."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from tqdm import tqdm

from yolo_lightning.boxes import Detections
from yolo_lightning.errors import Stopped, UserError, naming_settings
from yolo_lightning.images import as_image
from yolo_lightning.inference.detection_log import DetectionLog
from yolo_lightning.inference.detector import Detector
from yolo_lightning.inference.live import Camera, Window, newest_frames
from yolo_lightning.inference.sources import find_inputs, is_video
from yolo_lightning.inference.video import Frame, VideoFile, VideoWriter
from yolo_lightning.reporting.drawing import draw_detections, save_image
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import WriteError
from yolo_lightning.system.names import printable
from yolo_lightning.system.progress import progress
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.system.run_outputs import record_outputs
from yolo_lightning.system.signals import handle_signals, restoring_signals

CAMERA = Path("camera.mp4")


class Options(BaseModel):
    draw: bool = True
    live: bool = False  # treat a video file as a camera
    show: bool | None = None  # None: when live


def predict(config: Config, folder: RunFolder) -> dict[str, Any]:
    with naming_settings():
        options = Options(**config)
    keys = "min_score", "nms_iou", "device", "precision", "image_size", "trust_code"
    detector = Detector.load(config["checkpoint"], **{key: config[key] for key in keys})
    config |= {"min_score": detector.min_score, "nms_iou": detector.nms_iou}  # in place of auto
    predictor = Predictor(detector, folder.path, options)
    predictor.run(str(config["source"]))
    log = predictor.log
    return {"frames": log.frames, "detections": log.boxes, "best_score": predictor.best_score}


class Predictor:
    """Writes as it goes, so that memory stays flat and an interruption leaves whole files."""

    def __init__(self, detector: Detector, folder: Path, options: Options) -> None:
        self.detector, self.folder = detector, folder
        self.draw, self.live, self.show = options.draw, options.live, options.show
        self.log = DetectionLog(folder / "detections.json")
        self.drawn: list[Path] = []  # the copies to come, relative to the folder
        self.failures = self.signal = 0
        self.best_score = 0.0

    def run(self, source: str) -> None:
        camera = source.isdecimal() and not Path(source).exists()
        inputs = {} if camera else find_inputs(source)
        if self.draw:
            names = [CAMERA] if camera else inputs.values()
            self.drawn = [("videos" if is_video(name) else "images") / name for name in names]
        began = time.perf_counter()
        with restoring_signals():
            handle_signals(self._note_signal)
            try:
                if camera:
                    device = Camera(int(source))
                    self._stream(f"camera {source}", device, device.rate, CAMERA, live=True)
                self._images({path: name for path, name in inputs.items() if not is_video(path)})
                for path, name in inputs.items():
                    if is_video(path) and not self.signal:
                        self._video(path, name)
            finally:
                if self.log.frames:
                    self._summarise(time.perf_counter() - began)
        if self.signal and not (camera or self.live):  # Ctrl-C is how a live run ends
            raise Stopped(self.signal)
        if self.failures:
            raise UserError(f"{self.failures} of {len(inputs)} files could not be read.")

    def _note_signal(self, number: int, frame: Any) -> None:
        if self.signal:
            raise Stopped(number)  # a second one does not wait for the frame
        self.signal = number

    def _summarise(self, seconds: float) -> None:
        boxes, frames, best = self.log.boxes, self.log.frames, self.best_score
        print(f"{boxes:,} detections in {frames:,} frames, {frames / seconds:.1f} frames/s")
        if not boxes:
            print(
                f"The best score was {best:.3g}, and min_score is {self.detector.min_score:g}. "
                + (
                    f"To see weaker detections, lower it: min_score={min(0.8 * best, 1):.2g}"
                    if best
                    else "No lower min_score would find anything."
                )
            )
        print(f"Results: {self.folder}")

    def _images(self, inputs: dict[Path, Path]) -> None:
        for path in progress(inputs, "Images"):
            if self.signal:
                return
            try:
                image = as_image(path)
            except UserError as error:
                self._fail(error)
                continue
            found = self._detect(image, {"source": str(path)})
            if self.draw:
                save_image(self.folder / "images" / inputs[path], draw_detections(image, found))

    def _video(self, path: Path, name: Path) -> None:
        try:
            video = VideoFile(path)
            self._stream(str(path), video, video.rate, name, self.live, video.length)
        except WriteError:
            raise  # no fault of this video, and the next would fail too
        except UserError as error:
            self._fail(error)

    def _stream(
        self,
        source: str,
        frames: Iterable[Frame],
        rate: Fraction,
        name: Path,
        live: bool,
        length: int | None = None,
    ) -> None:
        with ExitStack() as stack:
            writer = stack.enter_context(closing(VideoWriter(self.folder / "videos" / name, rate)))
            window = None
            if live if self.show is None else self.show:
                window = stack.enter_context(closing(Window(Path(source).name)))
                if not window.visible:
                    print("There is no screen to show a window on.", file=sys.stderr)
            taken: Iterator[Frame] = newest_frames(frames) if live else iter(frames)
            stack.enter_context(closing(taken))  # type: ignore[type-var]
            began = time.perf_counter()
            bar = progress(taken, printable(name.stem), None if live else length)
            for number, frame in enumerate(bar):
                place = {"source": source, "frame": number, "time": round(frame.time, 4)}
                found = self._detect(frame.image, place)
                drawn = draw_detections(frame.image, found) if self.draw or window else frame.image
                if self.draw:
                    writer.write(Frame(drawn, frame.time))
                status = f"{(number + 1) / (time.perf_counter() - began):.0f} frames/s"
                if self.signal or (window and not window.show(drawn, status)):
                    break

    def _detect(self, image: np.ndarray, place: dict[str, Any]) -> Detections:
        found, best = self.detector.with_best_score(image)
        self.best_score = max(self.best_score, best)
        if not self.log.frames:
            record_outputs(self.folder, "predict", self.drawn)
        self.log.add(place | {"width": image.shape[1], "height": image.shape[0]}, found)
        return found

    def _fail(self, error: UserError) -> None:
        self.failures += 1
        tqdm.write(str(error), sys.stderr)
