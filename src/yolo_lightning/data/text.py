"""Opening annotation files, with errors that name them."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from yolo_lightning.errors import UserError

MAX_TEXT_BYTES = 64 * 10**6  # one image's XML or labels, a list of images, class names
MAX_TABLE_BYTES = 2000 * 10**6  # a whole split's annotations, or a file of detections


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path}: this kind of file is limited to {limit // 10**6:,} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    content = read_bytes(path, limit)
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, 16 or 32
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{path}: the text is not UTF-8. Save the file with that encoding.")
    return text


def read_start(path: Path, size: int = 2**16) -> str:
    """Enough to tell a file's format by, however damaged it is."""
    try:
        with path.open("rb") as file:
            content = file.read(size)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    return content.decode(json.detect_encoding(content), "replace")


def read_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    lines = enumerate((line.strip() for line in read_text(path, limit).splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_TABLE_BYTES))
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: the text is not UTF-8. Save it with that encoding.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid JSON: {error}.") from error


def read_xml(path: Path, limit: int = MAX_TEXT_BYTES) -> ElementTree.Element:
    """With tags in lower case and without a namespace."""
    try:
        root = ElementTree.fromstring(read_bytes(path, limit).lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(
            f"{path}: this is not well-formed XML in UTF-8 or the encoding it declares: {error}."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def numbers(values: Iterable[Any], where: str) -> list[float]:
    """Finite numbers, or an error that begins with `where`."""
    result = []
    for value in values:
        try:
            result.append(float(value))
        except (TypeError, ValueError, OverflowError):
            result.append(math.nan)
        if not math.isfinite(result[-1]):
            hint = " Decimals need a point, not a comma." if "," in str(value) else ""
            raise UserError(f"{where}: {value!r:.40} is not a number.{hint}")
    return result


def declared_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Tools leave it out, empty or zero, and the image file knows better anyway."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def angle(value: Any) -> float:
    """CVAT's attribute `rotation`. Any other value is a user's own attribute of that name."""
    try:
        return numbers([value], "")[0]
    except UserError:
        return 0


def flag(value: Any, where: str) -> bool:
    text = str(value or "").strip().lower()
    if text not in ("", "0", "0.0", "false", "no", "unspecified", "1", "1.0", "true", "yes"):
        raise UserError(f"{where} should be 0 or 1, not {value!r:.40}.")
    return text in ("1", "1.0", "true", "yes")
