"""A command's result on standard output: all of it, or an error."""

import io
import os
import sys

from ..errors import InputError


def show(text: str, end: str = "\n") -> None:
    """`print` passes over a short write if output is unbuffered, and otherwise may fail only as Python exits."""
    try:
        descriptor = sys.stdout.fileno()
    except (AttributeError, io.UnsupportedOperation):  # closed, or replaced by a program that called us
        print(text, end=end)
        return
    try:
        sys.stdout.flush()
        with open(os.dup(descriptor), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors) as buffered:  # noqa: PTH123
            buffered.write(text + end)
    except BrokenPipeError:
        raise  # the reader, such as head, has all that it wants
    except OSError as error:
        raise InputError(f"the output is cut short: {error.strerror}") from error
    except UnicodeEncodeError as error:
        raise InputError(f"standard output cannot hold {error.object[error.start]!r}; set PYTHONUTF8=1") from error
