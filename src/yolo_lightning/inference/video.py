"""Video files in, and H.264 that a browser plays out."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from yolo_lightning.errors import UserError
from yolo_lightning.inference.containers import is_cut_short
from yolo_lightning.system.files import WriteError, writing

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".ogv", ".avi", ".divx"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".dav"}
    | {".wmv", ".asf", ".flv", ".f4v"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".y4m", ".ivf"}  # bare streams
)
MAX_PIXEL_ASPECT = 10  # beyond this, a header is wrong
TICK = Fraction(1, 90_000)  # of a second: MPEG's clock, on which the usual rates are exact


class Frame(NamedTuple):
    image: np.ndarray
    time: float  # seconds since the first


class Video:
    """The frames of an open container, as a player shows them."""

    live = cut_short = False

    def __init__(self, container: InputContainer, name: str) -> None:
        self.container, self.name = container, name
        if not container.streams.video:
            container.close()
            raise UserError(f"{name}: there is no video in it.")
        self.stream = container.streams.video[0]
        rate = self.stream.guessed_rate or self.stream.average_rate or Fraction(25)
        self.rate = Fraction(rate.numerator, rate.denominator)
        seconds = (container.duration or 0) / av.time_base
        self.length = self.stream.frames or round(seconds * self.rate) or None  # an estimate
        aspect = float(self.stream.sample_aspect_ratio or 1)
        self.pixel_aspect = aspect if 1 / MAX_PIXEL_ASPECT < aspect < MAX_PIXEL_ASPECT else 1

    def __iter__(self) -> Generator[Frame, None, None]:
        """Every frame that there is, and only then an error if the video is not whole."""
        first, time, count = None, -1 / float(self.rate), 0
        converter = VideoReformatter()  # a frame's own would set its tables up every time
        try:
            with self.container:
                for count, frame in enumerate(self._decoded(), start=1):
                    stamp = time
                    if frame.time is not None:
                        first = frame.time if first is None else first
                        stamp = frame.time - first
                    time = stamp if stamp > time else time + 1 / float(self.rate)
                    if count == 1:
                        matrix = _display_matrix(frame)
                    width = max(1, round(frame.width * self.pixel_aspect))
                    image = converter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
                    yield Frame(_upright(image, matrix), time)
        except av.FFmpegError as error:
            # FFmpeg's error may hold an address with its password.
            raise UserError(f"{self.name}: {self._failure(error, count)}.") from None
        if not count:
            raise UserError(f"{self.name}: the video has no frames.")
        if self.cut_short:
            raise UserError(f"{self.name}: the video is cut short after frame {count}.")

    def _failure(self, error: av.FFmpegError, count: int) -> str:
        return f"the video is damaged after frame {count}"

    def _packets(self) -> Iterator[av.Packet]:
        return self.container.demux(self.stream)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        """Where a container states no size, a cut still shows in the last frame that it holds."""
        last, broken = None, False
        for packet in self._packets():
            if packet.size:  # an empty one at the end flushes the decoder
                last, broken = packet.pts, packet.is_corrupt
            for frame in packet.decode():
                assert isinstance(frame, av.VideoFrame)
                broken |= frame.is_corrupt and (last is None or frame.pts == last)
                yield frame
        self.cut_short |= broken


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        try:
            # The whitelist keeps a playlist with a video's extension from opening addresses.
            container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"})
            self.cut_short = is_cut_short(path, container.format.name)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise UserError(f"{path}: {error.strerror}.") from error
        except (av.FFmpegError, OSError) as error:
            raise UserError(f"{path}: the file is damaged, or not a video.") from error
        super().__init__(container, str(path))


def _display_matrix(frame: av.VideoFrame) -> list[int]:
    """A phone stores frames sideways or mirrored. (x, y) is shown at (ax + cy, bx + dy)."""
    matrix: Any = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].tolist() if matrix else [1, 0, 0, 1]


def _upright(image: np.ndarray, matrix: list[int]) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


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
        even = frame.image
        if height % 2 or width % 2:
            even = cv2.copyMakeBorder(even, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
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
