"""Hydra's parser of command lines, in a form that today's argparse accepts."""

from argparse import ArgumentParser

from hydra._internal.utils import get_args_parser


def hydra_parser() -> ArgumentParser:
    """Hydra 1.3 gives one option a help that is no string, which Python 3.14 began to refuse."""
    ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        parser = get_args_parser()
    finally:
        del ArgumentParser._check_help  # type: ignore[attr-defined]  # its base class has it
    for action in parser._actions:
        action.help = str(action.help)
    return parser
