"""Video files in, and H.264 that a browser plays out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from yolo_lightning.errors import UserError
from yolo_lightning.inference.containers import is_cut_short
from yolo_lightning.system.files import WriteError, writing

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".wmv", ".flv"}
)
TICK = Fraction(1, 90_000)  # of a second: MPEG's clock, on which the usual rates are exact


class Frame(NamedTuple):
    image: np.ndarray
    time: float  # seconds since the first


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # The whitelist keeps a playlist with a video's extension from opening addresses.
            self.container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"})
            self.cut_short = is_cut_short(path, self.container.format.name)
            self.stream = self.container.streams.video[0]
        except (av.FFmpegError, IndexError, OSError) as error:
            raise UserError(f"{path}: the file is damaged, or not a video.") from error
        rate = self.stream.guessed_rate or self.stream.average_rate or Fraction(25)
        self.rate = Fraction(rate.numerator, rate.denominator)
        seconds = (self.container.duration or 0) / av.time_base
        self.length = self.stream.frames or round(seconds * self.rate) or None  # an estimate

    def __iter__(self) -> Iterator[Frame]:
        """Every frame that there is, and only then an error if the file is not whole."""
        first, time, count = None, -1 / float(self.rate), 0
        try:
            with self.container:
                for count, frame in enumerate(self._decoded(), start=1):  # noqa: B007
                    stamp = time
                    if frame.time is not None:
                        first = frame.time if first is None else first
                        stamp = frame.time - first
                    time = stamp if stamp > time else time + 1 / float(self.rate)
                    # A phone stores its frames sideways, with a note of how to turn them.
                    image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(np.ascontiguousarray(image), time)
        except av.FFmpegError as error:
            raise UserError(f"{self.path}: the video is damaged after frame {count}.") from error
        if not count:
            raise UserError(f"{self.path}: the video has no frames.")
        if self.cut_short:
            raise UserError(f"{self.path}: the video is cut short after frame {count}.")

    def _decoded(self) -> Iterator[av.VideoFrame]:
        """Where a container states no size, a cut still shows in the last frame that it holds."""
        last, broken = None, False
        for packet in self.container.demux(self.stream):
            if packet.size:  # an empty one at the end flushes the decoder
                last, broken = packet.pts, packet.is_corrupt
            for frame in packet.decode():
                assert isinstance(frame, av.VideoFrame)
                broken |= frame.is_corrupt and (last is None or frame.pts == last)
                yield frame
        self.cut_short |= broken


class VideoWriter:
    """Keeps each frame's time, so a variable or dropped frame rate plays at its true speed."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self.path, self.rate = path, rate
        self.container: Any = None
        self.stream: Any = None
        self.tick = -1

    def write(self, frame: Frame) -> None:
        with self._removed_on_failure():
            self._write(frame)

    def close(self) -> None:
        if self.container is not None:
            with self._removed_on_failure():
                self._encode(None)
                self.container.close()

    @contextmanager
    def _removed_on_failure(self) -> Iterator[None]:
        """Without its index, which is written last, no player opens the file."""
        try:
            with writing(self.path):
                try:
                    yield
                except av.FFmpegError as error:
                    raise OSError(error.errno, error.strerror) from error
        except WriteError:
            container, self.container = self.container, None
            if container is not None:
                with suppress(av.FFmpegError):
                    container.close()
                self.path.unlink(missing_ok=True)
            raise

    def _write(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        # Browsers need 4:2:0 colour, and that needs even sides.
        even = cv2.copyMakeBorder(frame.image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self.container is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.container = av.open(str(self.path), "w", "mp4", options={"movflags": "faststart"})
            options = {"preset": "superfast", "crf": "23", "bf": "0"}
            self.stream = self.container.add_stream("libx264", self.rate, options)
            codec = self.stream.codec_context
            codec.height, codec.width, codec.time_base = even.shape[0], even.shape[1], TICK
            codec.colorspace = 6  # BT.601, the conversion below
        planes = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # type: ignore[arg-type]
        self.tick = max(self.tick + 1, round(frame.time / TICK))
        picture.pts, picture.time_base = self.tick, TICK
        self._encode(picture)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(picture):
            packet.duration = round(1 / (self.rate * TICK))  # or players drop the last frame
            self.container.mux(packet)
