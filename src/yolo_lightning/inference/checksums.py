"""The checksums at the end of an ONNX file or OpenVINO's XML, where other readers pass over them.

They are CRC-32s, as in a checkpoint: of the file up to them, and of its file of weights if any.
"""

import re
import zlib
from pathlib import Path

from yolo_lightning.errors import UserError

_KEY = b"yolo_lightning_crc32"
_STORED = re.compile(_KEY + rb"..([0-9a-f]{8}(?: [0-9a-f]{8})?)", re.DOTALL)
_BLOCK = 1 << 20


def add_checksums(path: Path) -> None:
    sums = [_crc32(each) for each in (path, _weights_file(path)) if each.exists()]
    with path.open("ab") as file:
        file.write(_ending(path, b" ".join(sums)))


def verify_checksums(path: Path) -> bool:
    """Whether there are any. It is an error if they are wrong."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(0, size - 100))
            tail = file.read()
        if not (found := _STORED.search(tail)):
            return False
        own, *weights = found[1].split()
        start = tail.rfind(_ending(path, found[1]))
        if start < 0 or _crc32(path, size - len(tail) + start) != own:
            raise damaged(path)
        if weights and [_crc32(_weights_file(path))] != weights:
            raise damaged(_weights_file(path))
    except OSError as error:
        raise UserError(f"{error.filename or path}: {error.strerror}.") from error
    return True


def damaged(path: Path) -> UserError:
    return UserError(
        f"{path}: the file is cut short, damaged, or was changed after its export: it fails its "
        "checksum. Copy or export it again."
    )


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def _weights_file(path: Path) -> Path:
    """Only a very large ONNX model has one, whose name is written in the model."""
    return path.with_suffix(".bin") if _is_xml(path) else path.with_name("model.onnx.data")


def _ending(path: Path, sums: bytes) -> bytes:
    if _is_xml(path):
        return b"<!-- %s: %s -->" % (_KEY, sums)
    # Protobuf merges what is appended: this is one more entry of the model's metadata_props.
    return _field(14, _field(1, _KEY) + _field(2, sums))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def _crc32(path: Path, length: int | None = None) -> bytes:
    crc, left = 0, path.stat().st_size if length is None else length
    with path.open("rb") as file:
        while block := file.read(min(_BLOCK, left)):
            left -= len(block)
            # Git on Windows changes the line endings of text.
            crc = zlib.crc32(block.replace(b"\r", b"") if _is_xml(path) else block, crc)
    return b"%08x" % crc
