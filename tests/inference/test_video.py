from fractions import Fraction

import av
import numpy as np
import pytest

from yolo_lightning import UserError
from yolo_lightning.inference.video import VideoFile

FRAMES = 40
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "400000"}
KINDS = [
    ("mkv", "libx264", "aac", {}),
    ("mkv", "libx264", "aac", {"live": "1"}),  # no duration, and no sizes
    ("webm", "libvpx", "libopus", {}),
    ("mp4", "libx264", "aac", {"movflags": "faststart"}),
    ("mp4", "libx264", "aac", FRAGMENTS),
    ("mov", "mpeg4", "aac", {"movflags": "faststart"}),
    ("avi", "mpeg4", "mp2", {}),
    ("mpg", "mpeg2video", "mp2", {}),
    ("ts", "libx264", "aac", {}),
    ("wmv", "wmv2", "mp2", {}),
    ("flv", "flv", "aac", {}),
]
# The others are streams, which are whole wherever a packet ends.
SIZED = [kind for kind in KINDS if kind[0] not in ("ts", "mpg") and "live" not in kind[3]]


@pytest.fixture(params=KINDS, ids=lambda kind: "-".join([kind[0], *kind[3]]))
def clip(request, tmp_path):
    """Its rate varies, and its sound goes on for seconds after the picture."""
    end, video, audio, options = request.param
    path, rng = tmp_path / f"clip.{end}", np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        picture, sound = container.add_stream(video, 25), container.add_stream(audio, 48_000)
        picture.codec_context.width, picture.codec_context.height = 64, 48
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (48, 64, 3), np.uint8))
            frame.pts, frame.time_base = number + 2 * max(0, number - 25), Fraction(1, 25)
            container.mux(picture.encode(frame))
        container.mux(picture.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 240_000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 48_000, 0
        container.mux([*sound.encode(silence), *sound.encode()])
    return path


def test_a_whole_video_passes(clip):
    assert len(list(VideoFile(clip))) == FRAMES


def test_a_cut_is_noticed_anywhere(clip):
    whole = clip.read_bytes()
    for share in 0.3, 0.5, 0.7, 0.9:
        clip.write_bytes(whole[: int(len(whole) * share) | 1])
        with pytest.raises(UserError, match=clip.name):
            list(VideoFile(clip))


@pytest.mark.parametrize("clip", SIZED, indirect=True)
def test_a_cut_between_two_frames_is_noticed(clip):
    with av.open(str(clip)) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    clip.write_bytes(clip.read_bytes()[: places[25]])
    with pytest.raises(UserError, match=clip.name):
        list(VideoFile(clip))


@pytest.mark.parametrize("clip", SIZED, indirect=True)
def test_a_cameras_trailer_is_not_damage(clip):
    clip.write_bytes(clip.read_bytes() + b"\x7f\xff\xff\xffSEFH and more")
    assert len(list(VideoFile(clip))) == FRAMES
