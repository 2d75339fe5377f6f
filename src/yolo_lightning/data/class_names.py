"""The files that name the classes of YOLO labels."""

from pathlib import Path
from typing import Any

import yaml

from yolo_lightning.data.folder import Folder
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.text import read_bytes, read_lines
from yolo_lightning.errors import UserError

MAX_YAML_BYTES = 10**6
NAME_LISTS = ("classes.txt", "predefined_classes.txt")
# These can mean other things too, so they count only where nothing else names the classes.
OTHER_NAME_LISTS = (
    *("labels.txt", "label.txt", "labelmap.txt", "label_list.txt", "label_names.txt"),
    *("names.txt", "class.txt", "class_names.txt", "class_list.txt", "categories.txt"),
)


def class_names(folder: Folder) -> tuple[list[str] | None, dict[str, Any], Path | None]:
    """The names, and the contents and path of the data.yaml if there is one."""
    lists = [path for path in folder.files(".txt") if path.name.lower() == "classes.txt"]
    files = [*folder.files(".yaml", ".yml"), *folder.files(".names", ".labels"), *lists]
    found: dict[Path, list[str]] = {}
    described: tuple[dict[str, Any], Path | None] = {}, None
    for path in [folder.names] if folder.names else files:
        if path.suffix.lower() not in (".yaml", ".yml"):
            found[path] = _listed_names(path)
        elif "names" in (settings := _read_yaml(path)):
            found[path] = _yaml_names(settings["names"], path)
            if described[1] is None or path.stem.lower() == "data":
                described = settings, path
        elif folder.names or path.stem.lower() == "data":
            raise UserError(f"{path}: there is no list of classes under the key `names`.")
    for path in () if found else folder.files(".txt"):
        if path.name.lower() in OTHER_NAME_LISTS and not folder.image_index.key(path.name):
            found[path] = _listed_names(path)
    if not found:
        return None, *described

    # labelImg appends to its list as the work goes on, so a shorter list is no conflict.
    longest = max(found, key=lambda path: len(found[path]))
    for path, names in found.items():
        if names != found[longest][: len(names)]:
            raise UserError(
                f"{path} and {longest} name the classes differently. Choose with data.names=FILE."
            )
    return found[longest], *described


def _listed_names(path: Path) -> list[str]:
    lines = read_lines(path)
    if not lines:
        raise UserError(f"{path}: there are no class names in it.")
    for expected, (number, _) in enumerate(lines, start=1):
        if number != expected:
            raise UserError(f"{path}, line {expected}: a blank line leaves the class ids in doubt.")
    return [clean_name(line) for _, line in lines]


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Everything stays text: classes may be called no, null or 007.
        content = yaml.load(read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid YAML in UTF-8: {error}") from error
    return content if isinstance(content, dict) else {}


def _yaml_names(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise UserError(f"{path}: `names` should be a list, or map the ids 0, 1, 2, ... to names.")
    return [clean_name(name) for name in names]
