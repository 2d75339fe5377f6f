"""Command lines as people type them, in the form that Hydra's grammar needs."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

from yolo_lightning.cli.config import PATH_KEYS
from yolo_lightning.errors import UserError
from yolo_lightning.system.addresses import masked

_QUOTED_KEYS = (
    *PATH_KEYS,
    *("source", "data.images", "data.names", "data.train", "data.val", "data.test"),
    *("hydra.run.dir", "hydra.sweep.dir"),
)
# What Hydra's users mean by `${...}`: a resolver, or one of the settings.
_INTERPOLATION = re.compile(
    r"\$\{(now:|oc\.|hydra[.:]|run_name:|job_name:|seed\}"
    r"|(model|data|loss|optimizer|schedule|augment|metric|trainer|logger)\.)"
)


def is_sweep(arguments: Sequence[str]) -> bool:
    return not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(arguments)


def for_hydra(arguments: Sequence[str]) -> list[str]:
    sweep = is_sweep(arguments)
    # Keys that need no +: a callback is new by its nature, and a resumed run has its own data.
    new = r"callbacks\.\w+(\._target_)?"
    if any(each.startswith("resume=") for each in arguments):
        new += r"|data\.root|data\.download"
    marked = (re.sub(f"^(?=({new})=)", "++", each) for each in arguments)
    for argument in arguments:
        if sweep and argument.lstrip("+").startswith("source=") and masked(argument) != argument:
            raise UserError(
                f"{masked(argument)}: a sweep saves its settings, and this may hold a password. "
                "Put the address in an environment variable, and give 'source=${oc.env:NAME}'."
            )
    return [quote_classes(quote_path(argument, sweep), sweep) for argument in marked]


def quote_classes(argument: str, sweep: bool) -> str:
    """`classes=cat,dog` is a list too, and names such as `007`, `true` or `猫` stay text."""
    key, _, value = argument.partition("=")
    names = [name.strip() for name in value.removeprefix("[").removesuffix("]").split(",")]
    as_hydra_has_it = value == "null" or (sweep and "],[" in value) or _INTERPOLATION.search(value)
    if key.lstrip("+") != "classes" or as_hydra_has_it or any(n[:1] in "'\"" for n in names):
        return argument
    listed = ",".join(_literal(name) for name in names)
    return f"{key}={listed}" if sweep and value[0] != "[" else f"{key}=[{listed}]"


def quote_path(argument: str, sweep: bool) -> str:
    """Keep Hydra's grammar off a path's commas, brackets, spaces, `=`, `${` and accents."""
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in _QUOTED_KEYS or not value or value[0] in "'\"":
        return argument
    is_list = sweep and "," in value and not key.startswith("hydra.") and not os.path.exists(value)  # noqa: PTH110
    return f"{key}={','.join(map(_quoted, value.split(',') if is_list else [value]))}"


def _quoted(path: str) -> str:
    if path == "null":
        return path
    path = os.path.expanduser(path)  # noqa: PTH111
    if "${" in path and (os.path.exists(path) or not _INTERPOLATION.search(path)):  # noqa: PTH110
        return _literal(path)
    return QuotedString(path, Quote.single).with_quotes()


def _literal(text: str) -> str:
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # backslashes before it are doubled
    return QuotedString(text, Quote.single).with_quotes()
