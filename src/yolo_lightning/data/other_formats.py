"""Annotation formats that are not read, known well enough to be refused by name."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from yolo_lightning.data.text import read_start
from yolo_lightning.errors import UserError

_LOOKED_AT = 20  # files of one type in one folder
_CONVERT = "Convert it to COCO JSON, VOC XML or YOLO text"
_EXPORT = "Export COCO JSON, VOC XML or YOLO text instead"
_DATUMARO = f"{_CONVERT}, for example with Datumaro"
_N = r"-?[\d.]+"


class Other(NamedTuple):
    name: str
    suffixes: str
    pattern: str  # found near the start of such a file
    advice: str = _CONVERT


_OTHERS = (
    Other("CreateML JSON", ".json", r'(?s)\A\s*\[.*"annotations?".*"coordinates"', _EXPORT),
    Other("VGG Image Annotator (VIA)", ".json .csv", "shape_attributes|_via_", "Export COCO JSON"),
    Other("Label Studio JSON", ".json", '"(rectanglelabels|polygonlabels|from_name)"', _EXPORT),
    Other("VoTT JSON", ".json .vott", '"assets?"\\s*:\\s*{|"securityToken"', "Export CSV instead"),
    Other("Supervisely JSON", ".json", '"classTitle"', _EXPORT),
    Other("Labelbox JSON", ".json .ndjson", '"(data_row|Labeled Data)"'),
    Other("BDD100K (Scalabel) JSON", ".json", '"box2d"'),
    Other("Cityscapes JSON", ".json", '"imgHeight"'),
    Other("Datumaro JSON", ".json", r'(?s)"categories"\s*:\s*{.*"items"', _EXPORT),
    Other("SageMaker Ground Truth", ".manifest .jsonl .json", '"source-ref"'),
    Other("PaliGemma or Florence JSONL", ".jsonl", r"<loc_?\d+>", _EXPORT),
    Other("MIT LabelMe XML", ".xml", r"<polygon>[\s\S]*<pt>", _DATUMARO),
    Other("roLabelImg XML", ".xml", "<robndbox>"),
    Other("dlib imglab XML", ".xml", r"<image\s+file="),
    Other("Open Images CSV", ".csv", "ImageID.*LabelName", _DATUMARO),
    Other(
        "CSV without a header, as for Keras RetinaNet",
        ".csv",
        rf"\A[^,\n]+(,{_N}){{4}},[^,\n]+(\n|\Z)",
        "If those are its columns, add the first line filename,xmin,ymin,xmax,ymax,class",
    ),
    Other("KITTI", ".txt", rf"(?m)^[A-Za-z_]\S*( {_N}){{14,15}}\s*$", _DATUMARO),
    Other("DOTA", ".txt", rf"(?m)^({_N} ){{8}}[A-Za-z]\S*( \d)?\s*$", _DATUMARO),
    Other(
        "Open Images (OIDv4 ToolKit) text",
        ".txt",
        rf"(?m)^[A-Za-z][A-Za-z_ ()-]*( {_N}){{2}}( \d\d[\d.]*){{2}}\s*$",
    ),
    Other("VisDrone", ".txt", r"\A(-?\d+,){7}\d,?\s*(\n|\Z)"),
    Other("MOT Challenge", ".txt", rf"\A\d+,-?\d+(, ?{_N}){{7,8}}\s*(\n|\Z)", _DATUMARO),
    Other("ICDAR", ".txt", r"\A(\d+, ?){8}[^\d\s]", _DATUMARO),
    Other("WIDER FACE", ".txt", r"\A\S+\.jpg\s+\d+\s+(\d+ ){9}", _DATUMARO),
    Other("Keras YOLO text", ".txt", r"\A.+\.\w+( \d+(,\d+){4})+\s*(\n|\Z)", _EXPORT),
    Other("TFRecord", ".tfrecord .tfrecords .record", "", _EXPORT),
    Other("Parquet", ".parquet", ""),
    Other("a spreadsheet", ".xlsx .xls .ods", "", "Save it as CSV in UTF-8"),
    Other("an archive", ".zip .tar .tgz .gz .7z .rar", "", "Unpack it"),
)
SUFFIXES = {suffix for other in _OTHERS for suffix in other.suffixes.split()}


def refuse_other_format(files: Iterable[Path]) -> None:
    seen: Counter[tuple[Path, str]] = Counter()
    starts: dict[Path, str] = {}
    for path in files:
        seen[kind := (path.parent, path.suffix)] += 1
        if seen[kind] <= _LOOKED_AT and len(starts) < 100 * _LOOKED_AT:
            starts[path] = read_start(path, 4096)
    for name, suffixes, pattern, advice in _OTHERS:
        for path, start in starts.items():
            if path.suffix.lower() in suffixes.split() and re.search(pattern, start):
                raise UserError(f"{path}: this looks like {name}, which is not read. {advice}.")
