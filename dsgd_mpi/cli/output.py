"""What a command prints on standard output, and its exit code."""

import io
import os
import sys
from typing import TYPE_CHECKING, Any

import typer

from ..comm.launcher import is_first_process
from ..errors import InputError, counted, printable

if TYPE_CHECKING:
    from ..training.result import Result
    from ..tsne.result import Embedding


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


def as_json(value: Any) -> str:
    from ..runs import strict_json

    return strict_json(value)


def conclude(result: "Result | Embedding", json: bool) -> None:
    """Print a run's summary, and exit with its code."""
    # Only one rank gives the exit code, because Open MPI takes any rank's for a crash and kills the rest.
    if is_first_process():
        show(as_json(result.summary()) if json else _summary(result))
        if json and result.exit_code:
            print(f"{result.stop_reason}: {printable(result.message)}", file=sys.stderr)
        raise typer.Exit(result.exit_code)


def _summary(result: Any) -> str:
    if result.stop_reason == "diverged":
        lines = {"history in": printable(str(result.out))}
    else:
        lines = _embedding_lines(result) if hasattr(result, "kl") else _training_lines(result)
        lines["saved in"] = printable(str(result.out))
    ending = f"{result.stop_reason}: {printable(result.message)}"
    return "\n".join([ending, *(f"  {name:<11} {text}" for name, text in lines.items())])


def _embedding_lines(result: "Embedding") -> dict[str, str]:
    return {
        "work": f"{counted(result.iterations, 'iteration')}, {counted(result.cost_evaluations, 'cost')} and "
        f"{counted(result.gradient_evaluations, 'gradient')} in {result.seconds:.3g} s",
        "KL": f"{result.kl:.5g} at perplexity {result.perplexity:g}",
        f"mnp@{result.neighbours}": f"{result.mnp:.4f}, or {result.mnp_with_self:.4f} if a row is its own neighbour",
    }


def _training_lines(result: "Result") -> dict[str, str]:
    quality = ""
    if result.validation_accuracy is not None:
        quality = f", accuracy {result.validation_accuracy:.1%}"
    elif result.validation_r2 is not None:
        quality = f", R2 {result.validation_r2:.3f}"
    lines = {
        "work": f"{counted(result.steps, 'step')}, {counted(result.checks, 'check')} and "
        f"{result.ifo_calls:,} gradients in {result.seconds:.3g} s",
        "validation": f"loss {result.validation_loss:.4g}, gradient^2 {result.validation_gradient_sq:.3g}{quality}",
        "training": f"loss {result.training_loss:.4g}, gradient^2 {result.training_gradient_sq:.3g}",
        "workers": f"{result.workers:,} on {counted(result.ranks, 'rank')}, consensus error "
        f"{result.consensus_error:.3g}, {result.bytes_sent / 1e6:,.1f} MB exchanged",
    }
    if result.training_gradient_sq_bound is not None:
        lines["training"] += f" (its bound: {result.training_gradient_sq_bound:.3g})"
    if result.bound and (tau := result.bound["expected_tau"]):
        lines = {"tau": f"{result.tau:,} (the bound on its mean: {tau:.3g}, {result.bound['status']})"} | lines
    if result.workers == 1:
        del lines["workers"]
    return lines
