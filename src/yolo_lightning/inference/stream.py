"""Video from an `rtsp://` or `http://` address."""

import errno
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain

import av

from yolo_lightning.errors import UserError
from yolo_lightning.inference.video import Frame, Video
from yolo_lightning.system.addresses import masked, scheme_of

TIMEOUT = 10.0  # seconds

# The whitelists keep a server's playlist from opening this machine's files.
_HTTP = {"protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto"}
_RTSP = {"protocol_whitelist": "tcp,tls,udp,rtp", "rtsp_flags": "prefer_tcp"}  # UDP loses packets
_OPTIONS = {"rtsp": _RTSP, "rtsps": _RTSP, "http": _HTTP, "https": _HTTP}
# Formats that are sent as they are filmed, and whose own times are missing or may jump.
_REAL_TIME = ("rtsp", "mpjpeg", "mjpeg", "jpeg_pipe")


class Stream(Video):
    """Live, unless the address is that of a recording. No message has the password."""

    def __init__(self, address: str, timeout: float = TIMEOUT) -> None:
        self.name, self.timeout, scheme = masked(address), timeout, scheme_of(address) or ""
        if scheme not in _OPTIONS:
            known = ", ".join(f"{each}://" for each in _OPTIONS)
            raise UserError(f"{self.name}: an address should begin with one of {known}")
        # Looking at the stream for FFmpeg's 5 seconds would put every frame that far behind.
        options = _OPTIONS[scheme] | {"analyzeduration": str(av.time_base // 2)}
        if scheme.endswith("s"):
            options["tls_verify"] = "1"
            if certificates := ssl.get_default_verify_paths().cafile:
                options["ca_file"] = certificates
        self.since = time.monotonic()  # when the wait for a picture began
        try:
            container = av.open(scheme + address[len(scheme) :], options=options, timeout=timeout)
        except av.FFmpegError as error:
            # FFmpeg's error holds the whole address, so it stays out of tracebacks too.
            raise UserError(f"{self.name}: cannot open the stream: {self._cause(error)}.") from None
        super().__init__(container, self.name)
        self.live = not self.length

    def __iter__(self) -> Generator[Frame, None, None]:
        real_time = self.live and self.container.format.name in _REAL_TIME
        began = self.since = time.monotonic()
        last = skipped = 0.0
        for image, stamp in super().__iter__():
            if self.live and stamp - last > self.timeout:  # a jump, which must not be waited out
                skipped += stamp - last - 1 / self.rate
            last = stamp
            yield Frame(image, time.monotonic() - began if real_time else stamp - skipped)
            self.since = time.monotonic()

    def _packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self.container.demux():  # sound too, which may go on without a picture
                if self._timed_out():  # some formats report a timeout as their end
                    raise av.ExitError(errno.ETIMEDOUT, "")
                if packet.stream_index == self.stream.index:
                    yield packet
        except av.FFmpegError as error:
            # To FFmpeg, a server that hangs up is an error even if it promised no length.
            if not self.live or error.errno != errno.EIO or self._timed_out():
                raise

    def _decoded(self) -> Iterator[av.VideoFrame]:
        if not self.live:
            yield from super()._decoded()
            return
        for packet in chain((each for each in self._packets() if each.size), [None]):
            with suppress(av.InvalidDataError):  # as when joining between two key frames
                yield from self.stream.decode(packet)

    def _timed_out(self) -> bool:
        return time.monotonic() - self.since >= self.timeout

    def _failure(self, error: av.FFmpegError, count: int) -> str:
        cause = "the connection was lost" if error.errno == errno.EIO else self._cause(error)
        return f"the stream broke off after frame {count}: {cause}"

    def _cause(self, error: av.FFmpegError) -> str:
        if self._timed_out():
            return f"no picture came for {self.timeout:g} s"
        if isinstance(error, av.HTTPUnauthorizedError):
            return "the user name or password is wrong or missing (401)"
        if isinstance(error, av.InvalidDataError):
            return "what the server sent is not video"
        if error.errno == errno.EIO:  # FFmpeg says no more
            return "the host is unknown, sent no video, or has a certificate that is not trusted"
        return str(error.strerror)
