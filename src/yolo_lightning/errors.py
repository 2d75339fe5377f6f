"""The failures that are reported as one message instead of a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from pydantic import ValidationError

_TYPE_NAME = re.compile(r"constrained-|literal\[")


class UserError(Exception):
    """Something the user can put right. The message names the file or key at fault."""


class UntrustedCodeError(UserError):
    """A checkpoint or run folder names code that the user has not allowed it to import."""

    def __init__(self, source: object, names: Iterable[str] = ()) -> None:
        listed = ", ".join(sorted(names))
        super().__init__(
            f"{source} needs code from outside yolo_lightning: {listed}. If you trust it, add "
            "trust_code=true (from Python, trust_code=True)."
            if listed
            else source  # as when it is unpickled
        )


class DivergedError(UserError):
    """The loss or the weights are no longer finite."""


class Stopped(BaseException):
    """A signal ended the work early. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


@contextmanager
def naming_settings(group: str = "") -> Iterator[None]:
    """Turn pydantic's complaints about values into a `UserError` that names their keys."""
    try:
        yield
    except ValidationError as error:
        lines: dict[str, str] = {}
        for each in error.errors():
            # A value that fits no member of a union has an error for each, under the member's name.
            place = takewhile(lambda part: not _TYPE_NAME.match(str(part)), each["loc"])
            key = ".".join(filter(None, map(str, (group, *place))))
            got = "" if each["type"].startswith("missing") else f" (got {each['input']!r})"
            lines.setdefault(key, f"{key}: {each['msg']}{got}.")
        raise UserError("\n".join(lines.values())) from error
