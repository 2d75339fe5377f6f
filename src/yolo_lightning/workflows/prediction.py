"""What `predict` does with images, videos, cameras and streams."""

import shlex
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from tqdm import tqdm

from yolo_lightning.boxes import Detections
from yolo_lightning.data.label_writing import WRITERS, Labels
from yolo_lightning.errors import Stopped, UserError, naming_settings
from yolo_lightning.framing import size_of
from yolo_lightning.inference.detection_log import DetectionLog
from yolo_lightning.inference.detector import Detector
from yolo_lightning.inference.frames import batches_of, is_live, open_video
from yolo_lightning.inference.live import Camera, Window
from yolo_lightning.inference.sources import find_inputs, has_more_frames, is_video, shared_folder
from yolo_lightning.inference.stream import TIMEOUT
from yolo_lightning.inference.video import Frame, Video, VideoFile, VideoWriter
from yolo_lightning.reporting.drawing import draw_detections, save_image
from yolo_lightning.system.addresses import masked, scheme_of
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import WriteError
from yolo_lightning.system.names import MAX_NAME_BYTES, printable, shortened
from yolo_lightning.system.progress import counter, progress
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.system.run_outputs import record_outputs
from yolo_lightning.system.signals import handle_signals, restoring_signals
from yolo_lightning.system.threads import Background, batches_ahead

LABELS, EXPLANATIONS = Path("labels"), Path("explanations")

Names = Annotated[
    list[str], Field(min_length=1), BeforeValidator(lambda x: x if isinstance(x, list) else [x])
]


class Options(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    classes: Names | None = None
    draw: bool = True
    labels: Literal["yolo", "coco", "voc"] | None = None
    explain: bool = False
    live: bool = False  # treat a video file as a camera
    show: bool | None = None  # None: when live
    timeout: float = Field(TIMEOUT, gt=0, le=3600)


def predict(config: Config, folder: RunFolder) -> dict[str, Any]:
    source = str(config["source"])
    if scheme_of(source):
        config["source"] = masked(source)  # the config is saved
    with naming_settings():
        options = Options(**config)
    if options.timeout != TIMEOUT and not scheme_of(source):
        raise UserError("timeout does nothing unless source is an address, such as rtsp://...")
    keys = "min_score", "nms_iou", "device", "precision", "image_size", "tiles", "trust_code"
    detector = Detector.load(config["checkpoint"], **{key: config[key] for key in keys})
    config |= {"min_score": detector.min_score, "nms_iou": detector.nms_iou}  # in place of auto
    predictor = Predictor(detector, source, folder.path, options)
    predictor.run()
    log = predictor.log
    return {"frames": log.frames, "detections": log.boxes, "best_score": predictor.best_score}


class Predictor:
    """Writes as it goes, so that memory stays flat and an interruption leaves whole files."""

    def __init__(self, detector: Detector, source: str, folder: Path, options: Options) -> None:
        self.detector, self.source, self.folder, self.options = detector, source, folder, options
        self.log = DetectionLog(folder / "detections.json")
        self.failures = self.signal = 0
        self.best_score = 0.0
        # Each input file, and the name of its drawn copy.
        inputs = {} if is_live(source) else find_inputs(source, _warn)
        self.images = {path: name for path, name in inputs.items() if not is_video(path)}
        self.videos = {path: name for path, name in inputs.items() if is_video(path)}
        self.recording = Path("stream.mp4" if scheme_of(source) else "camera.mp4")
        self._check()
        self.labels: Labels | None = None
        if options.labels:
            self.root = shared_folder(self.images)
            names = [path.relative_to(self.root) for path in self.images]
            classes = [*dict.fromkeys(options.classes or detector.classes)]
            self.labels = WRITERS[options.labels](folder / LABELS, names, classes)

    def run(self) -> None:
        began, live = time.perf_counter(), self.options.live
        with restoring_signals():
            handle_signals(self._note_signal)
            try:
                if is_live(self.source):
                    video = open_video(self.source, self.options.timeout)
                    live |= video.live
                    self._frames(video, self.recording)
                self._images()
                for path, name in self.videos.items():
                    if not self.signal:
                        self._video(path, name)
            finally:
                if self.log.frames:
                    self._summarise(time.perf_counter() - began)
        if self.signal and not live:  # Ctrl-C is how a live run ends
            raise Stopped(self.signal)
        if self.failures:
            total = len(self.images) + len(self.videos)
            raise UserError(f"{self.failures} of {total} files could not be read.")

    def _check(self) -> None:
        """Refuse, before any output, the settings that cannot be honoured."""
        self.detector([], classes=self.options.classes)  # checks the names
        for key, place in ("labels", LABELS), ("explain", EXPLANATIONS):
            if not getattr(self.options, key):
                continue
            if not self.images:
                raise UserError(f"{key} is for images, and source has none. Save frames as images.")
            if (self.folder / place).exists():
                raise UserError(
                    f"{self.folder / place} is already there. Choose another hydra.run.dir."
                )
            if self.videos:
                _warn(f"{key} is for images, so the videos get only their detections.")

    def _outputs(self) -> list[Path]:
        """Those that take their names from the inputs, relative to the folder."""
        files = [LABELS / name for name in self.labels.files()] if self.labels else []
        if self.options.explain:
            files += map(_explanation, self.images.values())
        if self.options.draw:
            videos = [self.recording] if is_live(self.source) else self.videos.values()
            files += [Path("images", name) for name in self.images.values()]
            files += [Path("videos", name) for name in videos]
        return files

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
        if self.labels:
            places = f"data.root={self.labels.folder}", f"data.images={self.root}"
            print(printable(f"To use the labels: data=custom {shlex.join(places)}"))

    def _images(self) -> None:
        with ExitStack() as stack:
            if self.labels:
                stack.enter_context(closing(self.labels))
            drawing = stack.enter_context(closing(Background()))
            read = ((path, self._read(path)) for path in progress(self.images, "Images"))
            batches = batches_ahead(read, lambda pair: getattr(pair[1], "nbytes", 0))
            for batch in stack.enter_context(closing(batches)):
                if self.signal:
                    return
                for error in (each for _, each in batch if isinstance(each, UserError)):
                    self._fail(error)
                images = {path: each for path, each in batch if isinstance(each, np.ndarray)}
                found = self._batch_of_images(images)
                if self.options.draw:
                    drawing.run(self._save_drawn, images, found)

    def _read(self, path: Path) -> np.ndarray | UserError:
        try:
            return self.detector.read(path)
        except UserError as error:
            return error

    def _batch_of_images(self, images: dict[Path, np.ndarray]) -> list[Detections]:
        # First, as an export has no grid, and is then refused before any output.
        grids = {p: self.detector.grid(each) for p, each in images.items() if self.options.explain}
        all_found = self._detect([*images.values()], [{"source": str(path)} for path in images])
        for (path, image), found in zip(images.items(), all_found, strict=True):
            if has_more_frames(path):
                _warn(f"{printable(str(path))}: only the first of its frames was used.")
            if self.labels:
                self.labels.add(path.relative_to(self.root), size_of(image), found)
            if grids:
                from yolo_lightning.reporting.explanation import save_explanation  # slow to import

                place = self.folder / _explanation(self.images[path])
                save_explanation(place, image, grids[path], found)
        return all_found

    def _save_drawn(self, images: dict[Path, np.ndarray], all_found: list[Detections]) -> None:
        for (path, image), found in zip(images.items(), all_found, strict=True):
            save_image(self.folder / "images" / self.images[path], draw_detections(image, found))

    def _video(self, path: Path, name: Path) -> None:
        try:
            self._frames(VideoFile(path), name)
        except WriteError:
            raise  # no fault of this video, and the next would fail too
        except UserError as error:
            self._fail(error)

    def _frames(self, video: Video | Camera, name: Path) -> None:
        draw, live = self.options.draw, self.options.live or video.live
        with ExitStack() as stack:
            writer = VideoWriter(self.folder / "videos" / name, video.rate)
            stack.enter_context(closing(writer))
            window = None
            if live if self.options.show is None else self.options.show:
                window = stack.enter_context(closing(Window(Path(video.name).name)))
                if not window.visible:
                    _warn("There is no screen to show a window on.")
            drawing = stack.enter_context(closing(Background()))
            batches = stack.enter_context(closing(batches_of(video, live)))
            bar = stack.enter_context(counter(printable(name.stem), None if live else video.length))
            began, done = time.perf_counter(), 0
            for frames in batches:
                places = [
                    {"source": video.name, "frame": number, "time": round(frame.time, 4)}
                    for number, frame in enumerate(frames, done)
                ]
                found = self._detect([frame.image for frame in frames], places)
                done += len(frames)
                bar.update(len(frames))
                if draw:
                    drawing.run(_record, writer, frames, found)
                status = f"{done / (time.perf_counter() - began):.0f} frames/s"
                if self.signal or (window and not _show(window, frames, found, status)):
                    return
        if video.live:
            _warn(f"{video.name}: the server ended the stream.")

    def _detect(self, images: list[np.ndarray], places: list[dict[str, Any]]) -> list[Detections]:
        all_found, best = self.detector.with_best_score(images, self.options.classes)
        self.best_score = max(self.best_score, best)
        for image, place, found in zip(images, places, all_found, strict=True):
            if not self.log.frames:
                record_outputs(self.folder, "predict", self._outputs())
            self.log.add(place | {"width": image.shape[1], "height": image.shape[0]}, found)
        return all_found

    def _fail(self, error: UserError) -> None:
        self.failures += 1
        _warn(str(error))


def _record(writer: VideoWriter, frames: list[Frame], all_found: list[Detections]) -> None:
    for frame, found in zip(frames, all_found, strict=True):
        writer.write(Frame(draw_detections(frame.image, found), frame.time))


def _show(window: Window, frames: list[Frame], all_found: list[Detections], status: str) -> bool:
    pairs = zip(frames, all_found, strict=True)
    return all(window.show(draw_detections(frame.image, found), status) for frame, found in pairs)


def _explanation(name: Path) -> Path:
    """`a.jpg.png`, as `a.png` may be another input's name."""
    return EXPLANATIONS / name.with_name(f"{shortened(name.name, MAX_NAME_BYTES - 4)}.png")


def _warn(message: str) -> None:
    tqdm.write(message, sys.stderr)
