"""`detections.json`, written as the work goes on."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from yolo_lightning.boxes import Detections
from yolo_lightning.system.files import writing

_END = b"\n]\n"


class DetectionLog:
    """Whole JSON after every entry, so a kill or a full disk leaves what was found until then."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.frames = self.boxes = 0
        self.length = 0  # in bytes, without the end

    def add(self, place: dict[str, Any], found: Detections) -> None:
        rows = zip(found.boxes.tolist(), found.scores.tolist(), found.names, strict=True)
        detections = [
            {"box": [round(edge, 2) for edge in box], "score": round(score, 5), "class": name}
            for box, score, name in rows
        ]
        entry = (",\n" if self.frames else "[\n") + json.dumps(place | {"detections": detections})
        with writing(self.path):
            try:
                self._end_with(entry.encode() + _END)
            except BaseException:
                with suppress(OSError):
                    self._end_with(_END if self.frames else b"[]\n")
                raise
        self.length += len(entry)
        self.frames, self.boxes = self.frames + 1, self.boxes + len(found)

    def _end_with(self, content: bytes) -> None:
        with self.path.open("r+b" if self.frames else "wb") as file:
            file.seek(self.length)
            file.write(content)
            file.truncate()
