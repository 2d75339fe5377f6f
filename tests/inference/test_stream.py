"""Streams, from a small HTTP and RTSP server of our own on the loopback address."""

import base64
import io
import json
import re
import socket
import socketserver
import struct
import threading
import time
import traceback
from contextlib import suppress
from itertools import takewhile

import av
import numpy as np
import pytest
from helpers import contents, read_frames
from PIL import Image

from yolo_lightning import Detector, UserError
from yolo_lightning.inference.frames import is_live
from yolo_lightning.inference.stream import Stream
from yolo_lightning.inference.video import VideoFile
from yolo_lightning.system.addresses import masked

FRAMES, LOGIN = 20, "admin:s3cret"
LEVELS = range(0, 10 * FRAMES, 10)
SDP = "v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:1\r\n"


def encoded(kind, jump=0):
    """Frame n is grey level 10·n. The second half comes `jump` seconds late."""
    file = io.BytesIO()
    with av.open(file, "w", kind) as container:
        stream = container.add_stream("libx264", 25, {"tune": "zerolatency"})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        for number, level in enumerate(LEVELS):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), level, np.uint8))
            frame.pts = number + 25 * jump * (number >= FRAMES / 2)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


class Camera(socketserver.StreamRequestHandler):
    """It wants a password. With `stall` in the path, it falls silent instead of ending."""

    def handle(self):
        with suppress(OSError):
            while request := b"".join(takewhile(bytes.strip, self.rfile)):
                if not self.answer(request.decode()):
                    break
        self.server.left.set()

    def answer(self, request):
        method, path, protocol = request.split()[:3]
        self.start = f"{protocol} %s\r\n" + "".join(re.findall(r"CSeq: \d+\r\n", request))
        if "silent" in path:
            return self.rfile.read()
        if base64.b64encode(LOGIN.encode()).decode() not in request:
            self.reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"')
            return method != "GET"
        if method == "DESCRIBE":
            return self.reply("200 OK", f"Content-Length: {len(SDP)}", body=SDP.encode())
        if method in ("OPTIONS", "SETUP"):
            return self.reply("200 OK", "Session: 1", "Transport: RTP/AVP/TCP;interleaved=0-1")
        if method == "PLAY":
            self.play()
        elif method == "GET":
            self.get(path)
        return "stall" in path and self.rfile.read()

    def reply(self, status, *headers, body=b""):
        head = self.start % status + "".join(f"{each}\r\n" for each in headers)
        return self.wfile.write(f"{head}\r\n".encode() + body)

    def play(self):
        self.reply("200 OK", "Session: 1")
        number = 0
        for count, unit in enumerate(re.split(b"\0?\0\0\1", encoded("h264"))[1:]):
            picture = unit[0] & 31 in (1, 5)
            packet = struct.pack(">BBHII", 128, 96 + 128 * picture, count, 3600 * number, 1) + unit
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            number += picture
            time.sleep(0.01)

    def get(self, path):
        if "mjpeg" in path:
            self.reply("200 OK", "Content-Type: multipart/x-mixed-replace;boundary=frame")
            for level in [*LEVELS] * (1000 if "endless" in path else 1):
                Image.new("RGB", (64, 48), (level,) * 3).save(file := io.BytesIO(), "JPEG")
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n"
                self.wfile.write(f"{head}\r\n".encode() + file.getvalue() + b"\r\n")
                time.sleep(0.01)
        elif path.endswith(".ts"):
            self.reply("200 OK", body=encoded("mpegts", jump=3600))
        elif path.endswith(".mkv"):
            whole = encoded("matroska")
            body = whole[: -150 if "cut" in path else None]
            self.reply("200 OK", f"Content-Length: {len(whole)}", body=body)
        else:
            status = "200 OK" if "page" in path else "404 Not Found"
            self.reply(status, "Content-Length: 13", body=b"<html></html>")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.daemon_threads, server.left = True, threading.Event()
        server.place = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("address", ["RTSP://{}/live", "http://{}/mjpeg", "http://{}/jump.ts"])
def test_a_live_stream_gives_its_frames(server, address):
    stream = Stream(address.format(f"{LOGIN}@{server.place}"))
    frames = list(stream)
    assert stream.live and 0 < frames[-1].time < 10
    levels = [int(frame.image[9, 9, 0]) for frame in frames]
    assert levels[: FRAMES - 1] == pytest.approx(LEVELS[:-1], abs=4)


@pytest.mark.parametrize("address", ["rtsp://{}/live", "http://{}/mjpeg?token=s3cret&size=1"])
def test_predict_records_a_stream_and_no_password(
    command, checkpoint, server, tmp_path, capfd, address
):
    address = address.format(f"{LOGIN}@{server.place}")
    command("predict", f"checkpoint={checkpoint}", f"source={address}", "hydra.run.dir=out")
    entries = json.loads((tmp_path / "out/detections.json").read_bytes())
    assert {each["source"] for each in entries} == {masked(address)}
    assert len(list(VideoFile(tmp_path / "out/videos/stream.mp4"))) == len(entries)
    printed = "".join(capfd.readouterr())
    assert "the server ended the stream" in printed and "s3cret" not in printed
    assert not any(b"s3cret" in content for content in contents(tmp_path).values())


def test_a_recording_on_a_server_gives_every_frame(server):
    frames = list(read_frames(f"http://{LOGIN}@{server.place}/clip.mkv"))
    assert [int(frame[9, 9, 0]) for frame in frames] == pytest.approx(LEVELS, abs=4)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("rtsp://{}/silent", "cannot open the stream: no picture came for 0.5 s"),
        ("http://{}/silent", "cannot open the stream: no picture came for 0.5 s"),
        ("rtsp://{}/stall", r"after frame \d+: no picture came for 0.5 s"),
        ("http://{}/mjpeg/stall", r"after frame \d+: no picture came for 0.5 s"),
        ("http://{}/cut.mkv", r"after frame \d+: the connection was lost"),
        ("http://{}/stall/cut.mkv", r"after frame \d+: no picture came for 0.5 s"),
        ("rtsp://x{}/live", "user name or password is wrong"),
        ("http://x{}/mjpeg", "user name or password is wrong"),
        ("http://{}/other", "404"),
        ("http://{}/page", "is not video"),
        ("ftp://{}/clip.mkv", "should begin with one of rtsp://"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(server, address, cause):
    with pytest.raises(UserError, match=cause) as caught:
        list(Stream(address.format(f"{LOGIN}@{server.place}"), timeout=0.5))
    shown = "".join(traceback.format_exception(caught.value))
    assert server.place in shown and "s3cret" not in shown


def test_a_stream_that_stalls_leaves_its_recording(refusal, checkpoint, server, tmp_path):
    settings = f"source=rtsp://{LOGIN}@{server.place}/stall", "timeout=0.5", "hydra.run.dir=out"
    assert "no picture came for 0.5 s" in refusal("predict", f"checkpoint={checkpoint}", *settings)
    assert list(VideoFile(tmp_path / "out/videos/stream.mp4"))
    assert "s3cret" not in (tmp_path / "out/config.yaml").read_text()


def test_a_port_that_nothing_listens_on(refusal, checkpoint):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        source = f"source=rtsp://127.0.0.1:{held.getsockname()[1]}/live"
        assert "refused" in refusal("predict", f"checkpoint={checkpoint}", source)


def test_a_faulty_command_line_shows_and_saves_no_password(refusal, checkpoint, server, tmp_path):
    address = f"http://{LOGIN}@{server.place}/mjpeg?a=é"
    for settings in [address], [f"sourc={address}"], ["-m", f"source={address}"]:
        assert "s3cret" not in refusal("predict", f"checkpoint={checkpoint}", *settings)
    assert not contents(tmp_path)


def test_a_sweep_takes_its_address_from_the_environment(
    command, checkpoint, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("CAMERA", f"http://{LOGIN}@{server.place}/clip.mkv")
    command("predict", "-m", f"checkpoint={checkpoint}", "source=${oc.env:CAMERA}", "draw=false")
    saved = contents(tmp_path)
    assert any(path.name == "detections.json" for path in saved)
    assert not any(b"s3cret" in content for content in saved.values())


def test_leaving_the_loop_ends_the_connection(checkpoint, server):
    frames = Detector.load(checkpoint).video(f"http://{LOGIN}@{server.place}/mjpeg/endless")
    assert next(frames)[0].shape == (48, 64, 3)
    server.left.clear()
    frames.close()
    assert server.left.wait(5)


def test_no_password_survives_masking():
    rng = np.random.default_rng(0)
    forms = "rtsp://me:{}@cam/1", "http://cam/v?user=a@b&key={}", "rtsp://cam/user=a_password={}_1"
    for _ in range(200):
        secret = "".join(rng.choice([*"XYZ:/?#&;=% é"], 8))
        assert not any({*"XYZ"} & {*masked(form.format(secret))} for form in forms)
    assert masked("rtsp://me:p@ss@cam:554/1") == "rtsp://***@cam:554/1"
    assert masked("http://cam/v.mjpg") == "http://cam/v.mjpg" and masked("a@b?.jpg") == "a@b?.jpg"


def test_what_is_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").touch()
    assert all(map(is_live, [0, "0", "rtsp://cam/1"]))
    assert not any(map(is_live, ["7", "a.mp4", "C://a.mp4", tmp_path / "0"]))
