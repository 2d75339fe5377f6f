"""The frames of whatever a source names: a video file, a camera's number or an address."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from yolo_lightning.inference.live import Camera, newest_frames
from yolo_lightning.inference.stream import TIMEOUT, Stream
from yolo_lightning.inference.video import Frame, Video, VideoFile
from yolo_lightning.system.addresses import scheme_of
from yolo_lightning.system.threads import batches_ahead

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


def batches_of(video: Video | Camera, live: bool = False) -> Generator[list[Frame], None, None]:
    """Every frame of a recording, but of what is live only the newest, which waits for no others.

    Closing the generator releases the source.
    """
    live |= video.live
    with closing(newest_frames(video) if live else iter(video)) as frames:
        if live:
            yield from ([frame] for frame in frames)
        else:
            yield from batches_ahead(frames, lambda frame: frame.image.nbytes)
