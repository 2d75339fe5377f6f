"""Whether a video file is whole, by the sizes that its container declares.

FFmpeg reads up to a cut and stops as if that were the end. Counting frames or seconds cannot
tell either: rates vary, sound may outlast the picture, and a recording may state no duration.
"""

import struct
from collections.abc import Callable
from pathlib import Path

_HEAD = 24  # bytes: enough for any element's header
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_ASF_HEADER, _ASF_DATA = b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75"  # how their GUIDs begin


def is_cut_short(path: Path, demuxer: str) -> bool:
    """False where the container cannot say. `demuxer` is FFmpeg's name for it."""
    kind, size = demuxer.partition(",")[0], path.stat().st_size
    with path.open("rb") as file:
        start = file.read(4096)
        if kind == "mpegts":
            return _ends_within_a_packet(start, size)
        declared, place = _declared_size(kind, start), 0
        if size < declared:
            return True
        while kind in _ELEMENTS and place < (declared or size):
            file.seek(place)
            if not (length := _ELEMENTS[kind](file.read(_HEAD).ljust(_HEAD, b"\0"))):
                # Anything may follow a whole file. Within one, this is a download's empty room.
                return bool(declared)
            place += length
    return place > size


def _declared_size(kind: str, start: bytes) -> float:
    """Of the whole file, or 0."""
    if kind == "matroska" and (at := start.find(_SEGMENT)) >= 0:
        header, content = _ebml(start[at : at + _HEAD].ljust(_HEAD, b"\0"))
        return 0 if content is None else at + header + content
    if kind == "flv" and (field := start.partition(b"\x08filesize\0")[2][:8]):
        return struct.unpack(">d", field.ljust(8, b"\0"))[0]
    return 0


def _ends_within_a_packet(start: bytes, size: int) -> bool:
    for length, before_sync in (188, 0), (192, 4), (204, 0):
        for first in range(length):  # a capture may begin anywhere
            if start[first + before_sync :: length][:5] == b"G" * 5:
                return (size - first) % length != 0
    return False


# Each of these gives the length of the element that begins with `head`, or 0 if it is unknown.


def _matroska(head: bytes) -> int:
    if head[0] < 0x10:
        return 0
    header, content = _ebml(head)
    # Step into the segment, and into the clusters of a live recording, which have no size.
    return header if content is None or head[:4] == _SEGMENT else header + content


def _ebml(head: bytes) -> tuple[int, int | None]:
    """The lengths of an element's header and content."""
    name = 9 - head[0].bit_length()
    width = 9 - head[name].bit_length()
    unknown = (1 << 7 * width) - 1
    content = int.from_bytes(head[name : name + width], "big") & unknown
    return name + width, None if content == unknown else content


def _mp4(head: bytes) -> int:
    length, name, long_length = struct.unpack_from(">I4sQ", head)
    known = b"ftyp styp moov moof mdat mfra sidx free skip wide uuid meta".split()
    return (long_length if length == 1 else length) if name in known else 0


def _avi(head: bytes) -> int:
    name, length = struct.unpack_from("<4sI", head)
    return 8 + length if name == b"RIFF" and length != 0xFFFFFFFF else 0


def _asf(head: bytes) -> int:
    return struct.unpack_from("<Q", head, 16)[0] if head[:4] in (_ASF_HEADER, _ASF_DATA) else 0


def _flv(head: bytes) -> int:
    if head[:3] == b"FLV":
        return int.from_bytes(head[5:9], "big") + 4
    return 11 + int.from_bytes(head[1:4], "big") + 4 if head[0] in (8, 9, 18) else 0


def _mpeg(head: bytes) -> int:
    if head[:3] != b"\0\0\1" or head[3] <= 0xB9:
        return 0
    if head[3] == 0xBA:  # a pack's header, of MPEG-2 or MPEG-1
        return 14 + head[13] % 8 if head[4] >> 6 == 1 else 12
    return 6 + int.from_bytes(head[4:6], "big")


_ELEMENTS: dict[str, Callable[[bytes], int]] = {
    "matroska": _matroska,
    "mov": _mp4,
    "avi": _avi,
    "asf": _asf,
    "flv": _flv,
    "mpeg": _mpeg,
}
