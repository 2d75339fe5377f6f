"""What is wrong with a data set, gathered so that one pass reports all of it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from yolo_lightning.errors import UserError

_SHOWN = 10


class Problem(NamedTuple):
    kind: str  # "error", or what was repaired or noticed
    message: str  # begins with the file


class Problems(list[Problem]):
    def error(self, message: str) -> None:
        self.append(Problem("error", message))

    def note(self, kind: str, message: str) -> None:
        self.append(Problem(kind, message))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record a `UserError` and go on after the block."""
        try:
            yield
        except UserError as error:
            self.error(str(error))

    def raise_errors(self) -> None:
        errors = [message for kind, message in self if kind == "error"]
        if len(errors) > _SHOWN:
            errors[_SHOWN:] = [f"... and {len(errors) - _SHOWN} more."]
        if errors:
            raise UserError("\n".join(errors))

    def notes(self) -> list[str]:
        """A line for each kind that is not an error, with its count and first case."""
        by_kind = defaultdict(list)
        for kind, message in self:
            by_kind[kind].append(message)
        by_kind.pop("error", None)
        return [f"{kind}: {len(cases)} (first: {cases[0]})" for kind, cases in by_kind.items()]
