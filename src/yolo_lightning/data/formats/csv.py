"""CSV as TensorFlow's scripts, Roboflow and VoTT write it: a row a box, under named columns."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from yolo_lightning.data.folder import Folder, split_of_name
from yolo_lightning.data.pairing import Pairing
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Box, Record, classes_of, clean_name
from yolo_lightning.data.text import (
    MAX_TABLE_BYTES,
    declared_size,
    flag,
    numbers,
    read_start,
    read_text,
)
from yolo_lightning.errors import UserError

NAME = "CSV"
# What each column may be called, in letters and digits alone. Earlier names win.
_NAMES = {
    "filename": "filename imagepath filepath imagename imagefile image path file img imageid frame",
    "class": "class classname label labelname category categoryname tag name classid categoryid",
    "xmin": "xmin x1 left xtl minx bboxx",
    "ymin": "ymin y1 top ytl miny bboxy",
    "xmax": "xmax x2 right xbr maxx bboxwidth",
    "ymax": "ymax y2 bottom ybr maxy bboxheight",
    "width": "width imagewidth",
    "height": "height imageheight",
    "split": "split subset set",
    "difficult": "difficult",
    "score": "score scores confidence conf",
    "rotation": "rotation angle x3",
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TITLE_LINES = 20  # that may stand above the header
_THOUSANDS = re.compile(r"-?[1-9]\d?,\d{3}")


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    columns: dict[str, int]  # by the keys of _NAMES


def find(folder: Folder) -> list[Path]:
    headers = {path: _header(read_start(path)) for path in folder.files(".csv", ".tsv")}
    tables = {path: header.columns for path, header in headers.items() if header}
    # A table with scores beside one without holds some model's detections.
    found = [path for path in tables if "score" not in tables[path]] or list(tables)
    # One split's file must not go unnoticed because it is damaged.
    places = {path.parent for path in found}
    siblings = (path for path in headers if path not in tables)
    return found + [
        path
        for path in siblings
        if any(path.name == other.name for other in found)
        or (path.parent in places and _is_other_split(path, found))
    ]


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    records: list[Record] = []
    for path in files:
        with problems.collecting():
            records += _records(path, problems)
    records = Pairing(folder).with_images(records, problems)
    return Annotations(records, classes_of(records))


def _is_other_split(path: Path, found: list[Path]) -> bool:
    splits = {split_of_name(each.stem) for each in found}
    return None not in splits and split_of_name(path.stem) not in {None, *splits}


def _plain(cells: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]


def _header(text: str) -> Header | None:
    """The first line that, with some separator, names at least three of the corners."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), _TITLE_LINES), start=1):
        for separator in ",;\t|: ":
            with suppress(csv.Error):
                names = _plain(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
                columns = {
                    key: names.index(present[0])
                    for key, choices in _NAMES.items()
                    if (present := [name for name in choices.split() if name in names])
                }
                if sum(key in columns for key in _CORNERS) >= 3:
                    return Header(number, separator, names, columns)
    return None


def _checked_header(text: str, path: Path, problems: Problems) -> Header:
    header, wanted = _header(text[: 2**16]), "filename, class, xmin, ymin, xmax and ymax"
    if not header:
        raise UserError(f"{path}: there is no header that names the columns {wanted}.")
    where, columns = f"{path}, line {header.line}", header.columns
    missing = [key for key in ("filename", "class", *_CORNERS) if key not in columns]
    if missing == ["class"] and sum(map(bool, header.names)) == len(columns):
        problems.note("tables without a class column, so all is `object`", str(path))
    elif missing:
        raise UserError(f"{where}: no column is called {missing[0]}. It needs {wanted}.")
    for name in (header.names[index] for index in columns.values()):
        if header.names.count(name) > 1:
            raise UserError(f"{where}: two columns are called {name}.")
    if "rotation" in columns:
        name = header.names[columns["rotation"]]
        raise UserError(f"{where}: the column {name} means turned boxes. Give upright ones.")
    return header


def _rows(text: str, header: Header, path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells by the keys of _NAMES."""
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    rows, count, needed = [], len(header.names), max(header.columns.values()) + 1
    try:
        for cells in reader:
            line, cells = header.line + reader.line_num, [cell.strip() for cell in cells]
            if not any(cells):
                continue
            if len(cells) < needed or any(cells[count:]):
                raise csv.Error(f"there are {len(cells)} values under {count} columns")
            row = {key: cells[index] for key, index in header.columns.items()}
            if _plain([row["xmin"]]) != [header.names[header.columns["xmin"]]]:  # joined files
                rows.append((line, row))
    except csv.Error as error:
        raise UserError(f"{path}, line {header.line + reader.line_num}: {error}.") from error
    return rows


def _records(path: Path, problems: Problems) -> list[Record]:
    text = read_text(path, MAX_TABLE_BYTES)
    header = _checked_header(text, path, problems)
    rows, records = _rows(text, header, path), dict[tuple[str, str | None], Record]()
    # 1,234 alone could be either, so some other number must show that the comma is decimal.
    cells = (row[key] for _, row in rows for key in _CORNERS)
    commas = [cell for cell in cells if "," in cell and "." not in cell]
    decimal = "," if not all(map(_THOUSANDS.fullmatch, commas)) else "."
    for line, row in rows:
        with problems.collecting():
            where, name = f"{path}, line {line}", row["filename"]
            if not name:
                raise UserError(f"{where}: there is no file name.")
            split = split_of_name(row.get("split") or path.stem)
            if row.get("split") and not split:
                raise UserError(f"{where}: the split {row['split']!r} is not train, val or test.")
            size = declared_size(row.get("width"), row.get("height"))
            record = Record(path, name, None, [], size, split=split)
            record = records.setdefault((name, split), record)
            if not any(row[key] for key in _CORNERS):
                continue  # an image without objects
            if not (label := clean_name(row.get("class", "object"))):
                raise UserError(f"{where}: there is no class.")
            left, top, right, bottom = numbers(
                (row[key].replace(decimal, ".") for key in _CORNERS), where
            )
            if "bboxwidth" in header.names and "xmax" not in header.names:  # makesense.ai
                right, bottom = left + right, top + bottom
            difficult = flag(row.get("difficult"), f"{where}: difficult")
            record.boxes.append(Box(label, (left, top, right, bottom), f"line {line}", difficult))
    return list(records.values())
