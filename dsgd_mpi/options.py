"""The options of a training run."""

import os
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from .declaring import (
    AMOUNT,
    COUNT,
    POSITIVE,
    OptionSet,
    anything,
    choice,
    columns,
    fraction,
    number,
    option,
    or_word,
    switch,
)

MOST_WORKERS = 100_000


def _widths(value: Any) -> tuple[int, ...]:
    widths = [value] if isinstance(value, Real) else value
    try:
        return tuple(map(COUNT, widths.split(",") if isinstance(widths, str) else widths))
    except ValueError:
        raise ValueError("layer widths, as in 128,64") from None


def _algorithm(value: Any) -> Any:
    """A built-in method becomes its name, which a run folder can hold."""
    is_builtin = not isinstance(value, type) and getattr(value, "builtin_name", None)
    return str(value) if is_builtin else value


def _compression(value: Any) -> str | None:
    kind, _, amount = str(value).strip().lower().partition(":")
    parsers = {"top-k": number(float, 0, 1, strictly=True), "quantize": number(int, 1, 16)}
    try:
        return None if kind == "off" else f"{kind}:{parsers[kind](amount)}"
    except (KeyError, ValueError):
        raise ValueError("top-k:F with a share F above 0 and up to 1, or quantize:B with 1 to 16 bits") from None


def _validation(value: Any) -> Any:
    try:
        share = float(value) if isinstance(value, str | Real) else None
    except ValueError:
        return value
    if share is not None and not 0 < share < 1:
        raise ValueError("a share between 0 and 1, a file, or train")
    return share or anything(value)


@dataclass(frozen=True)
class Options(OptionSet):
    changeable = (
        "epsilon",
        "max_steps",
        "max_seconds",
        "checkpoint_seconds",
        "stall_seconds",
        "ranks",
        "threads",
        "quiet",
    )
    repeatable = "validation", "model", "loss", "device", "algorithm"

    # fmt: off
    target: str | None = option(None, str, "COLUMN",
        "The column to predict: a name, or a number from 1. Default: the last.")
    task: str | None = option(None, choice("classes", "quantity"), "classes|quantity",
        "What a numeric target is, where the automatic choice is wrong.")
    ignore: tuple[str, ...] = option((), columns, "COLUMNS",
        "Columns to leave out, separated by commas.")
    keep: tuple[str, ...] = option((), columns, "COLUMNS",
        "Columns to use although they look like an ID, and as numbers if they look like codes.")
    categorical: tuple[str, ...] = option((), columns, "COLUMNS",
        "Columns that hold categories although they look like numbers.")
    spellings: str | None = option(None, choice("distinct", "merged"), "distinct|merged",
        "Whether labels and categories such as yes and YES differ, and NA is one. Default: only strays are merged.")
    header: str | None = option(None, choice("yes", "no"), "yes|no",
        "Whether a table's first row names its columns, where that is unclear.")
    decimal: str | None = option(None, choice("point", "comma"), "point|comma",
        "The decimal mark, where that is unclear.")
    date_format: str | None = option(None, str, "FORMAT",
        "How dates are written, where that is unclear, as in %d/%m/%Y.")
    validation: Any = option(0.2, _validation, "SHARE|FILE|train",
        "The rows that checks use: a share to hold out, a file, or the training set itself.")
    standardize: bool | None = option(None, switch, "",
        "Centre and scale the columns and a numeric target. Default: yes, except for a PyTorch model.")

    model: Any = option("auto", anything, "NAME",
        "auto, {losses}, mlp, location, or your own as module:object, which may also build a PyTorch module.")
    loss: Any = option(None, anything, "NAME",
        "For a PyTorch model: a loss of torch.nn.functional. Default: cross entropy, or half the squared error.")
    input_shape: tuple[int, ...] | None = option(None, _widths, "SIZES",
        "For a PyTorch model: the shape of a row, as in 1,28,28.")
    device: str | None = option(None, str, "NAME",
        "For a PyTorch model: where it computes, as in cuda.")
    hidden: tuple[int, ...] | None = option(None, _widths, "WIDTHS",
        "The mlp's hidden layers, as in 128,64. Default: 100.")
    loss_width: float | None = option(None, POSITIVE, "C",
        "The residual at which a robust loss, such as huber, stops being quadratic. Default: 1.")
    l2: float | None = option(None, AMOUNT, "WEIGHT",
        "The penalty l2 |w|^2 / 2. Default: 1 / training rows, and 0 for your own model.")
    nonconvex_penalty: float = option(0.0, AMOUNT, "WEIGHT",
        "The penalty WEIGHT sum w^2 / (1 + w^2).")
    bounded: float | None = option(None, POSITIVE, "K",
        "Use K tanh(x) as the model's parameters, as in the paper's Example 5.")
    class_weight: str | None = option(None, choice("balanced"), "balanced",
        "Give every class the same total weight.")
    intercept: bool = option(True, switch, "",
        "Fit a bias, which is not penalised.")
    dtype: str | None = option(None, choice("float64", "float32"), "TYPE",
        "float64 or float32. Default: float64, and float32 for a PyTorch model.")
    init: Any = option(None, anything, "FILE.npy",
        "The starting parameters. Linear models start at zero.")

    workers: int | None = option(None, number(int, 1, MOST_WORKERS), "M",
        "The number of workers. Default: one on each rank.")
    ranks: int | None = option(None, number(int, 1, MOST_WORKERS), "P",
        "Start an MPI job of this many processes.")
    threads: int | None = option(None, number(int, 1, 4096), "N",
        "The most that read the data and train a built-in model, in a run without MPI. "
        "The result does not depend on it. Default: the cores, up to OMP_NUM_THREADS.")
    topology: Any = option("ring", anything, "SPEC",
        "Who averages with whom: a family (see dsgd topology --help) or a file.")
    weights: str = option("metropolis", choice("metropolis", "max-degree", "optimal"), "RULE",
        "How a graph becomes a mixing matrix: metropolis, max-degree, or optimal for the fastest mixing.")
    rho: float | None = option(None, fraction, "R",
        "Keep the graph, and slow its mixing to exactly this rho.")
    partition: str = option("auto", str, "RULE",
        "Which rows a worker samples: shared (all), interleaved, iid, contiguous, by-label or dirichlet:A. "
        "auto gives each a like shard, and is shared with a step size.")

    algorithm: Any = option("auto", _algorithm, "NAME",
        "auto is newton for a linear model, adam for any other, and dsgd with a step size. Also sgd, svrg, "
        "gradient-tracking, exact-diffusion, push-sum, allreduce, or your own as 'file.py:Name(alpha=0.5)'.")
    momentum: float | None = option(None, fraction, "BETA",
        "The weight of momentum, such as 0.9.")
    local_steps: int | None = option(None, COUNT, "K",
        "Exchange only at every K-th step.")
    compress: str | None = option(None, _compression, "top-k:F|quantize:B",
        "Send only the share F of the numbers, or B bits of each, with error feedback.")
    consensus_step: float | None = option(None, number(float, 0, 1, strictly=True), "GAMMA",
        "With --compress, how far a worker moves towards its neighbours. Default: less, the less is sent.")
    link_failure: float | None = option(None, fraction, "P",
        "Drop each edge at each step with this probability.")
    step_size: float | str | None = option(None, or_word(POSITIVE, "auto", "paper", "certified"), "SIZE",
        "A constant step size: a number, or paper or certified for one with a bound on the run's length "
        "(see dsgd plan). Default: auto, which adapts at each check.")
    radius: float | None = option(None, POSITIVE, "R",
        "For a bound that holds only while |x| <= R. Default: twice the length of a quick fit.")
    batch_size: int | None = option(None, or_word(number(int, 1, 10**7), "auto"), "ROWS",
        "Rows for each worker and step. Default: 16 in all, and more for newton and adam.")
    epoch_length: int | None = option(None, or_word(COUNT, "auto"), "STEPS",
        "Steps between checks, the paper's m. Default: a pass over the rows, at least 100; for newton 4.")
    seed: int = option(0, number(int, 0), "N",
        "Decides the split, the shards, the batches and random graphs.")

    epsilon: float | None = option(None, or_word(AMOUNT, "auto"), "NUMBER",
        "Stop once the squared gradient norm is at most this. 0 turns every stop rule off.")
    check: str | None = option(None, choice("validation", "training"), "SET",
        "Whose gradient epsilon applies to: validation, or training (the default for svrg).")
    max_steps: int | None = option(None, number(int, 0, 2**62), "N",
        "The budget in steps. Default: 1,000 epochs or a million steps, whichever is more.")
    max_seconds: float | None = option(None, POSITIVE, "SECONDS",
        "The budget in seconds of training.")

    out: str | None = option(None, os.fspath, "FOLDER",
        "The run folder, new or empty. The command's default is a new one under runs/.")
    checkpoint_seconds: float | Literal["off"] = option(60, or_word(AMOUNT, "off"), "SECONDS|off",
        "The time between checkpoints in the run folder.")
    stall_seconds: float = option(300, POSITIVE, "SECONDS",
        "A rank that has waited this long for another ends the job.")
    quiet: bool = option(False, switch, "",
        "Print no progress.")
    # Not for users: a run or study that began under an earlier format's rules reads its data by them to the end.
    encoding_version: int = option(3, number(int, 1, 3), "", "")
    # fmt: on
