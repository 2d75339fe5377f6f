"""The frames of whatever a source names: a video file, a camera's number or an address."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from yolo_lightning.inference.live import Camera, newest_frames
from yolo_lightning.inference.stream import TIMEOUT, Stream
from yolo_lightning.inference.video import Frame, Video, VideoFile
from yolo_lightning.system.addresses import scheme_of

VideoSource = str | os.PathLike[str] | int


def is_live(source: VideoSource) -> bool:
    """Whether it is a camera or an address, as opposed to a file."""
    if isinstance(source, str):
        return bool(scheme_of(source)) or (source.isdecimal() and not Path(source).exists())
    return isinstance(source, int)


def open_video(source: VideoSource, timeout: float = TIMEOUT) -> Video | Camera:
    if isinstance(source, int) or is_live(source):
        return Stream(str(source), timeout) if scheme_of(source) else Camera(int(str(source)))
    return VideoFile(Path(source).expanduser())


def frames_of(video: Video | Camera, live: bool = False) -> Generator[Frame, None, None]:
    """Every frame of a recording, but always the newest of what is live."""
    yield from newest_frames(video) if live or video.live else video


def read_frames(source: VideoSource) -> Generator[np.ndarray, None, None]:
    """Upright RGB frames. Closing the generator releases the source."""
    with closing(frames_of(open_video(source))) as frames:
        for frame in frames:
            yield frame.image
