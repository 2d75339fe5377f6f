import json
import os
import shutil
import signal
import subprocess
import time
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import finish, start, wait_for, write, write_image
from PIL import Image

from yolo_lightning import Detector
from yolo_lightning.inference.live import Window, newest_frames
from yolo_lightning.inference.video import Frame, VideoFile


def write_video(path, frames=12, rate=Fraction(30000, 1001), size=(65, 47), rotation=0):
    """Frame n is grey level 10·n, with a white top left corner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, pix_fmt="yuv444p")
        stream.codec_context.width, stream.codec_context.height = size
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            image = np.full((size[1], size[0], 3), 10 * number % 200, np.uint8)
            image[:8, :8] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


def logged(folder):
    return json.loads((folder / "detections.json").read_bytes())


def test_a_folder_with_a_bad_file_and_repeated_names(refusal, checkpoint, tmp_path, capsys):
    good = [write_image(tmp_path / "in [1]" / name) for name in ("a/x.jpg", "b/x.jpg", "b/x.PNG")]
    write(tmp_path / "in [1]/a/bad.jpg", "")
    write(tmp_path / "in [1]/a/bad.mp4", "nothing")
    write(tmp_path / "in [1]/notes.txt", "")
    message = refusal("predict", f"checkpoint={checkpoint}", "source=in [1]", "hydra.run.dir=out")

    assert "2 of 5 files could not be read" in message
    assert capsys.readouterr().err.count("bad.") == 2
    drawn = (tmp_path / "out/images").rglob("*.*")
    assert {path.as_posix()[-7:] for path in drawn} == {"a/x.jpg", "b/x.jpg", "b/x.PNG"}
    entries, detector = (
        {each["source"]: each for each in logged(tmp_path / "out")},
        Detector.load(checkpoint),
    )
    for path in good:
        ours, found = entries[str(path)]["detections"], detector(path)
        assert [each["class"] for each in ours] == found.names != []
        assert [each["box"] for each in ours] == pytest.approx(found.boxes, abs=0.01)


def test_a_glob(command, refusal, checkpoint, tmp_path):
    for name in "a/1.jpg", "a/2.png", "b/c/3.jpg":
        write_image(tmp_path / name)
    command(
        "predict", f"checkpoint={checkpoint}", "source=**/*.jpg", "draw=false", "hydra.run.dir=out"
    )
    assert [each["source"][-5:] for each in logged(tmp_path / "out")] == ["1.jpg", "3.jpg"]
    assert not (tmp_path / "out/images").exists()
    assert "no images or videos at *.gif" in refusal(
        "predict", f"checkpoint={checkpoint}", "source=*.gif"
    )


def test_videos_keep_every_frame_and_their_rate(command, checkpoint, tmp_path):
    for name in "clip.mkv", "clip.mp4":
        write_video(tmp_path / "in" / name)
    command("predict", f"checkpoint={checkpoint}", "source=in", "min_score=1", "hydra.run.dir=out")
    assert [each["frame"] for each in logged(tmp_path / "out")] == [*range(12)] * 2
    for name in "clip.mkv.mp4", "clip.mp4.mp4":
        video = VideoFile(tmp_path / "out/videos" / name)
        assert (video.stream.codec_context.name, video.stream.codec_context.pix_fmt) == (
            "h264",
            "yuv420p",
        )
        assert float(video.stream.average_rate) == pytest.approx(29.97, abs=0.05)
        levels = [frame.image[30, 30, 0] for frame in video]
        assert levels == pytest.approx(range(0, 120, 10), abs=4)


def test_a_phones_video_is_turned_upright(tmp_path):
    (frame,) = VideoFile(write_video(tmp_path / "a.mp4", frames=1, rotation=-90))
    assert frame.image.shape == (65, 47, 3) and frame.image[3, -3, 0] > 200  # turned clockwise


def test_a_slow_reader_gets_the_newest_frame():
    taken = []

    def frames():
        for number in range(20):
            taken.append(number)
            yield Frame(number, 0.2 * bool(number))

    stream = newest_frames(frames())
    seen = [next(stream).image]
    while len(taken) < 20:
        time.sleep(0.01)
    time.sleep(0.1)
    assert [*seen, *(frame.image for frame in stream)] in ([0, 19], [19])


def test_a_camera_that_is_not_there(refusal, checkpoint):
    assert "camera 97 is not there" in refusal("predict", f"checkpoint={checkpoint}", "source=97")


@pytest.fixture
def screen(monkeypatch):
    """A virtual X server where there is one, and SDL's stand-in for a screen elsewhere."""
    if not shutil.which("Xvfb"):
        monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
        yield
        return
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
        yield
        server.terminate()


def test_the_window_shows_the_frame_and_closes_on_q(screen, tmp_path):
    window = Window("test")
    pygame, image = window.pygame, np.array(Image.open(write_image(tmp_path / "a.png")))
    try:
        assert window.show(image, "") and window.visible
        assert (
            pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1) == image
        ).all()
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_q))
        assert not window.show(image, "")
    finally:
        window.close()


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_leaves_a_playable_recording(screen, checkpoint, tmp_path):
    clip, out = write_video(tmp_path / "clip.mp4", frames=3000), tmp_path / "out"
    process = start(
        f"checkpoint={checkpoint}",
        *(f"source={clip}", "live=true", f"hydra.run.dir={out}"),
        module="yolo_lightning.predict",
    )
    log = out / "detections.json"
    wait_for(lambda: log.exists() and log.stat().st_size > 20_000, process)
    process.send_signal(signal.SIGINT)
    assert not finish(process)[1]
    times = [frame.time for frame in VideoFile(out / "videos/clip.mp4")]
    expected = np.array([each["time"] for each in logged(out)])
    assert 2 < len(times) < 3000 and times == pytest.approx(expected - expected[0], abs=2e-3)
