"""What a caller can catch, and the wording that messages share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or options. The message names the cause and the remedy."""


class ImpossibleError(InputError):
    """Each option is right in itself, but no run has them all. A study lists such a cell and goes on."""


class JoinError(InputError):
    """One of several processes cannot join the others, so it prints the message itself: rank 0 may not know."""


class DivergenceError(ArithmeticError):
    """The parameters blew up. The message says which step size to try."""


class JobError(RuntimeError):
    """An MPI job that we started failed, and has printed why."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class StallError(TimeoutError):
    """A rank gave up waiting. It never reaches a caller, because the job cannot go on."""


class StopWarning(UserWarning):
    """A run ended at the floor or at its budget, without meeting its goal."""


@contextmanager
def as_input_error(kinds: tuple[type[Exception], ...], message: Callable[[Exception], str]) -> Iterator[None]:
    """Errors of these kinds mean bad input. An `InputError` already says why, and passes."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(message(error)) from error


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest intention."""
    known = list(known)
    if close := get_close_matches(str(name), known, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {close[0]!r}?")
    return InputError(f"unknown {kind} {name!r}; choose from {listing(known, 30)}")


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    units = {"years": 31_557_600, "days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "seconds")
    decimals = 0 if seconds >= 10 else 2
    return f"{seconds / units.get(unit, 1):,.{decimals}f} {unit}"


def printable(text: str) -> str:
    """Column names and labels come from files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
