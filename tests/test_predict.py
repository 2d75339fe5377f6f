import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from full_disk import files_limited_to
from helpers import detections, finish, read_frames, start, wait_for, write, write_image
from PIL import Image

from yolo_lightning import Detector, UserError
from yolo_lightning.cli.arguments import for_hydra
from yolo_lightning.data.folder import walk
from yolo_lightning.images import IMAGE_SUFFIXES, as_image
from yolo_lightning.inference.detector import Grid
from yolo_lightning.inference.live import Window, newest_frames
from yolo_lightning.inference.video import Frame, VideoFile
from yolo_lightning.reporting.drawing import class_colour
from yolo_lightning.reporting.explanation import save_explanation
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.workflows.prediction import predict


def write_video(path, frames=12, rate=Fraction(30000, 1001), size=(65, 47), rotation=0, **more):
    """Frame n is grey level 10·n, with a white top left corner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", more.pop("format", None)) as container:
        stream = container.add_stream("libx264", rate, pix_fmt="yuv444p")
        stream.codec_context.width, stream.codec_context.height = size
        if aspect := more.pop("pixel_aspect", None):
            stream.codec_context.sample_aspect_ratio = aspect
        if rotation or more:
            stream.set_display_rotation(rotation, **more)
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
        levels = [int(frame.image[30, 30, 0]) for frame in video]
        assert levels == pytest.approx(range(0, 120, 10), abs=4)


def test_every_input_has_an_output_of_its_own(command, checkpoint, tmp_path):
    videos = "clip.mkv", "clip.mp4", "clip.mkv.mp4", "Clip.avi", "a.mkv", "a.mp4/b.mp4"
    for name in *videos, "v" * 252 + ".ts":
        write_video(tmp_path / "in" / name)
    for name in "x.jpg", "X.JPG", "x-2.jpg", "A/y.png", "a/y.png", "i" * 251 + ".jpg":
        write_image(tmp_path / "in" / name)
    command("predict", f"checkpoint={checkpoint}", "source=in", "hydra.run.dir=out")
    inputs, outputs = (
        [path for path in (tmp_path / side).glob(pattern) if path.is_file()]
        for side, pattern in [("in", "**/*"), ("out", "*/**/*")]
    )
    assert len({str(path).casefold() for path in outputs}) == len(inputs)
    assert tmp_path / "out/images/x-2.jpg" in outputs


def test_half_a_video_is_done_and_reported(refusal, checkpoint, tmp_path, capsys):
    clip = write_video(tmp_path / "clip.mkv", frames=100)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    refusal("predict", f"checkpoint={checkpoint}", f"source={clip}", "hydra.run.dir=out")
    done = len(logged(tmp_path / "out"))
    assert f"clip.mkv: the video is cut short after frame {done}." in capsys.readouterr().err
    assert len(list(VideoFile(tmp_path / "out/videos/clip.mp4"))) == done


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_or_have_a_newline(command, checkpoint, tmp_path):
    name = os.fsdecode(b"caf\xe9\n")
    image = write_image(tmp_path / "in/a.jpg", seed=0).rename(tmp_path / f"in/{name}.jpg")
    video = write_video(tmp_path / "in/a.mkv", frames=1).rename(tmp_path / f"in/{name}.mkv")
    command("predict", f"checkpoint={checkpoint}", "source=in", "hydra.run.dir=out")
    assert [each["source"] for each in logged(tmp_path / "out")] == [str(image), str(video)]
    assert (tmp_path / f"out/images/{name}.jpg").exists()
    assert len(list(VideoFile(tmp_path / f"out/videos/{name}.mp4"))) == 1


@pytest.mark.parametrize(
    ("settings", "file"),
    [
        (["source=in/*.bmp", "min_score=1"], "images/a.bmp"),
        (["source=in/*.mkv", "min_score=0", "nms_iou=null", "draw=false"], "detections.json"),
        (["source=in/*.mkv", "min_score=1"], "videos/a.mp4"),
    ],
)
def test_a_full_disk_gives_one_message(refusal, checkpoint, tmp_path, capsys, settings, file):
    for name in "a", "b":
        write_image(tmp_path / f"in/{name}.bmp", size=(128, 128))
        write_video(tmp_path / f"in/{name}.mkv", size=(2000, 2000), frames=12)
    with files_limited_to(8_000):
        message = refusal("predict", f"checkpoint={checkpoint}", *settings, "hydra.run.dir=out")
    assert message.startswith(f"Error: Cannot write {tmp_path / 'out' / file}: File too large.")
    assert not capsys.readouterr().err and logged(tmp_path / "out")
    assert not list(tmp_path.glob("out/*/*"))


def test_finding_nothing_says_how_near_it_came(command, checkpoint, tmp_path, capsys):
    images = [write_image(tmp_path / f"in/{n}.png") for n in range(3)]
    best = max(found.scores[0] for found in Detector.load(checkpoint, min_score=0)(images))
    command("predict", f"checkpoint={checkpoint}", "source=in", "min_score=0.99")
    advice = capsys.readouterr().out.splitlines()[1]
    assert advice.startswith(f"The best score was {best:.3g}, and min_score is 0.99.")
    command("predict", f"checkpoint={checkpoint}", "source=in", advice.split()[-1])
    assert "best score" not in capsys.readouterr().out


def test_it_runs_in_any_thread_and_leaves_signals_as_they_were(checkpoint, tmp_path):
    config = dict.fromkeys(["nms_iou", "device", "precision"]) | {
        "trust_code": False,
        "image_size": None,
        "tiles": "auto",
    }
    config |= {"checkpoint": checkpoint, "source": write_image(tmp_path / "a.png"), "min_score": 0}
    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    here = predict(config, RunFolder(tmp_path / "here"))
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(predict, config, RunFolder(tmp_path / "there")).result() == here


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", [None, "hflip", "vflip"])
def test_a_phones_video_is_turned_upright(tmp_path, rotation, flip):
    (stored,) = read_frames(write_video(tmp_path / "a.mp4", frames=1))
    flips = {flip: True} if flip else {}
    (frame,) = read_frames(write_video(tmp_path / "b.mp4", frames=1, rotation=rotation, **flips))
    turned = np.rot90(stored, rotation // 90)  # anticlockwise, and then mirrored
    assert np.array_equal(frame, np.flip(turned, {None: (), "hflip": 1, "vflip": 0}[flip]))


@pytest.mark.parametrize(
    ("settings", "size", "white", "black"),
    [
        ({"hflip": True}, (64, 48), (60, 3), (3, 3)),
        ({"pixel_aspect": Fraction(2)}, (128, 48), (13, 3), (19, 3)),
        ({"pixel_aspect": Fraction(1, 2)}, (32, 48), (1, 3), (6, 3)),
        ({"pixel_aspect": Fraction(2), "rotation": -90}, (48, 128), (44, 13), (44, 19)),
    ],
)
def test_the_output_looks_as_a_player_shows_the_input(
    command, checkpoint, tmp_path, settings, size, white, black
):
    clip = write_video(tmp_path / "a.mp4", frames=1, size=(64, 48), **settings)
    command(
        "predict", f"checkpoint={checkpoint}", f"source={clip}", "min_score=1", "hydra.run.dir=o"
    )
    assert [(each["width"], each["height"]) for each in logged(tmp_path / "o")] == [size]
    with av.open(str(tmp_path / "o/videos/a.mp4")) as container:
        (image,) = (frame.to_image() for frame in container.decode(video=0))
    assert image.size == size and image.getpixel(white)[0] > 200 > 50 > image.getpixel(black)[0]


def test_no_file_is_skipped_in_silence(command, checkpoint, tmp_path, capsys):
    done = [write_image(tmp_path / "in" / name) for name in ("a.jpg", "b.avif", "c.gif")]
    for name, kind in ("d.MTS", "mpegts"), ("e.3gp", "3gp"), ("f.h264", "h264"):
        done.append(write_video(tmp_path / "in" / name, format=kind))
    done.append(tmp_path / "in/moving.gif")
    Image.new("L", (9, 9)).save(done[-1], save_all=True, append_images=[Image.new("L", (9, 9), 99)])
    for name in "g.heic", "README", *(f"{n}.txt" for n in range(5)):
        write(tmp_path / "in" / name, "")
    command("predict", f"checkpoint={checkpoint}", "source=in", "hydra.run.dir=out")
    assert {each["source"] for each in logged(tmp_path / "out")} == {*map(str, done)}
    assert len(list(tmp_path.glob("out/*/*"))) == 7
    said = capsys.readouterr().err
    assert all(each in said for each in ("g.heic", "README", "Skipped 5 files (.txt"))
    assert "moving.gif: only the first of its frames" in said and "c.gif" not in said


def test_every_type_of_image_gets_its_drawn_copy(command, checkpoint, tmp_path):
    names = {write_image(tmp_path / f"in/a{suffix}").name for suffix in IMAGE_SUFFIXES}
    command("predict", f"checkpoint={checkpoint}", "source=in", "hydra.run.dir=out")
    assert {as_image(tmp_path / "out/images" / name).shape for name in names} == {(48, 64, 3)}


def test_classes_keeps_a_subset(command, checkpoint, tmp_path):
    image, detector = write_image(tmp_path / "in/a.png"), Detector.load(checkpoint, min_score=0)
    write_video(tmp_path / "in/b.mp4", frames=1)
    kept = detector.classes[1:]
    settings = "source=in", "min_score=0", f"classes={','.join(kept)}", "hydra.run.dir=out"
    command("predict", f"checkpoint={checkpoint}", *settings)
    of_image, of_frame = ([x["class"] for x in e["detections"]] for e in logged(tmp_path / "out"))
    assert of_image == [name for name in detector(image).names if name in kept]
    assert {*of_image} == {*of_frame} == {*kept}


@pytest.mark.parametrize(
    ("typed", "parsed"),
    [
        ("cat", "['cat']"),
        ("traffic light, 猫", "['traffic light','猫']"),
        ("[007,true,men's]", r"['007','true','men\'s']"),
        ("['a,b',c]", "['a,b',c]"),
        ("null", "null"),
    ],
)
def test_class_names_stay_text(typed, parsed):
    assert for_hydra([f"classes={typed}"]) == [f"classes={parsed}"]


@pytest.mark.parametrize(
    ("source", "setting", "message"),
    [
        ("a.png", "classes=unicorn", "unicorn"),
        ("*.mp4", "classes=unicorn", "unicorn"),
        ("a.png", "classes=[]", "classes: "),
        ("a.png", "labels=csv", "labels: "),
        ("a.png", "timeout=3", "timeout does nothing"),
        ("b.mp4", "labels=coco", "labels is for images"),
        ("b.mp4", "explain=true", "explain is for images"),
    ],
)
def test_settings_that_cannot_be_honoured(refusal, checkpoint, tmp_path, source, setting, message):
    write_image(tmp_path / "a.png")
    write_video(tmp_path / "b.mp4", frames=1)
    settings = f"checkpoint={checkpoint}", f"source={source}", setting, "hydra.run.dir=out"
    assert message in refusal("predict", *settings)
    assert not (tmp_path / "out").exists()


def test_explain_draws_a_figure_for_each_image(command, checkpoint, tmp_path):
    write_image(tmp_path / "in/a.jpg", size=(300, 2))
    settings = "source=in", "explain=true", "draw=false", "hydra.run.dir=in"
    command("predict", f"checkpoint={checkpoint}", *settings)
    assert Image.open(tmp_path / "in/explanations/a.jpg.png").width > 1000
    assert [*walk(tmp_path)] == [tmp_path / "in/a.jpg"]


def test_the_class_map_colours_each_cell_where_it_lies(tmp_path):
    """In a grid of 2 rows × 3 columns, only the bottom left cell is sure, and of class 1."""
    confidences, classes = np.zeros((2, 3, 1)), np.tile([0.6, 0.4], (2, 3, 1))
    confidences[1, 0], classes[1, 0] = 1, (0, 1)
    grid = Grid(np.zeros((2, 3, 1, 4)), confidences, classes, (30, 30))
    nothing = detections(classes=("_a", "$\\b$"))
    save_explanation(tmp_path / "a.png", np.zeros((60, 90, 3), np.uint8), grid, nothing)
    picture = np.asarray(Image.open(tmp_path / "a.png"))[..., :3].astype(int)
    matching = np.abs(picture - class_colour(1)).max(-1) < 12
    y, x = np.median(np.argwhere(matching), axis=0) / matching.shape
    assert 0 < x < 1 / 6 and 0.7 < y < 0.95


def test_a_detector_yields_a_videos_frames(checkpoint, tmp_path):
    detector, clip = Detector.load(checkpoint), write_video(tmp_path / "a.mp4", frames=11)
    choice = {"min_score": 0.01, "classes": detector.classes[:1]}
    pairs = list(detector.video(clip, **choice))
    assert [int(frame[30, 30, 0]) for frame, _ in pairs] == pytest.approx(range(0, 110, 10), abs=3)
    for frame, found in pairs:
        assert {*found.names} == {detector.classes[0]}
        assert found.boxes == pytest.approx(detector(frame, **choice).boxes, abs=0.01)
    with pytest.raises(UserError, match=r"b\.mp4: No such file"):
        list(detector.video(tmp_path / "b.mp4"))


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
