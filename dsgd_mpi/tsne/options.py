"""The options of an embedding."""

from dataclasses import dataclass
from typing import Any, Literal

from ..declaring import AMOUNT, COUNT, POSITIVE, OptionSet, anything, choice, fraction, number, option, or_word, switch
from ..options import Options

_PLAIN_DBD = {"exaggeration": 1, "tolerance": 0, "iterations": 1000, "momentum": 0.5}
PRESETS: dict[str, dict[str, Any]] = {
    "smallvis": _PLAIN_DBD | {"perplexity": 40, "learning_rate": 100, "scale": "none"},
    "qsne": _PLAIN_DBD
    | {"optimizer": "lbfgs", "line_search": "armijo", "memory": 10, "scale": "none", "init_deviation": 1}
    | {"tolerance": 1e-4, "check_every": 1},
    # Rtsne's settings. Its learning rate of 200 is for a gradient without the factor 4.
    "qsne-compat": _PLAIN_DBD
    | {"learning_rate": 50, "exaggeration": 12, "exaggeration_iterations": 250, "init_deviation": 1}
    | {"scale": "absmax"},
}


@dataclass(frozen=True)
class EmbedOptions(OptionSet):
    changeable = (
        "iterations", "tolerance", "epsilon", "max_seconds", "checkpoint_seconds", "stall_seconds", "threads", "quiet",
    )  # fmt: skip

    # fmt: off
    target: str | None = option(None, str, "COLUMN",
        "Labels to colour the plot by, and never a feature. Default: a lone text column.")
    ignore: tuple[str, ...] = Options.like("ignore")
    keep: tuple[str, ...] = Options.like("keep")
    categorical: tuple[str, ...] = Options.like("categorical")
    spellings: str | None = Options.like("spellings")
    header: str | None = Options.like("header")
    decimal: str | None = Options.like("decimal")
    date_format: str | None = Options.like("date_format")
    scale: str = option("auto", choice("auto", "none", "absmax", "range", "standardize"), "RULE",
        "none, absmax, range or standardize. Only the last changes which rows are near, by scaling each column. "
        "auto is standardize if a few columns dwarf the rest, and otherwise absmax.")
    pca: int | None = option(None, COUNT, "COMPONENTS",
        "Keep only this many principal components.")

    preset: str | None = option(None, choice(*PRESETS), "NAME",
        "smallvis, qsne or qsne-compat: a published setting, which the other options can change.")
    dimensions: int = option(2, number(int, 2, 3), "2|3",
        "Of the embedding.")
    perplexity: float | None = option(None, number(float, 1, strictly=True), "NUMBER",
        "The effective number of each row's neighbours. Default: 30, or a third of the rows if that is less.")
    perplexity_stepping: bool = option(False, switch, "",
        "Spend the first 250 iterations at powers of 2, from half the rows down to the perplexity.")
    init: Any = option("spca", anything, "START",
        "spca (principal components, each scaled), pca, laplacian, random, or a file with a point for each row.")
    init_deviation: float | None = option(None, POSITIVE, "NUMBER",
        "Scale each of the start's coordinates to this. Default: 1e-4 for spca and random.")
    seed: int = option(0, number(int, 0), "N",
        "Decides a random start.")

    optimizer: str = option("dbd", choice("dbd", "lbfgs"), "dbd|lbfgs",
        "Delta-bar-delta, or L-BFGS.")
    exaggeration: float = option(4.0, number(float, 1), "FACTOR",
        "Multiplies the attraction at first; 1 is none.")
    exaggeration_iterations: int = option(50, number(int, 0), "N",
        "How long that lasts.")
    learning_rate: float | None = option(None, or_word(POSITIVE, "auto"), "NUMBER",
        "dbd's step, on scikit-learn's scale. Default: rows / (2 exaggeration).")
    momentum: float = option(0.8, fraction, "NUMBER",
        "dbd's, until the switch to 0.8.")
    momentum_switch: int | None = option(None, number(int, 0), "N",
        "The iteration of that switch, within each perplexity. Default: 250, or 185 with stepping.")
    memory: int = option(5, number(int, 1, 1000), "N",
        "The steps that lbfgs remembers.")
    line_search: str = option("wolfe", choice("wolfe", "armijo"), "wolfe|armijo",
        "For lbfgs. Armijo's can only shorten a step, so it needs --init-deviation 1.")

    iterations: int = option(750, number(int, 0, 2**62), "N",
        "The most that are made.")
    tolerance: float = option(1e-6, AMOUNT, "NUMBER",
        "Stop once the cost falls by less than this share of itself in an iteration.")
    epsilon: float | None = option(None, AMOUNT, "NUMBER",
        "Stop once the squared gradient norm is at most this.")
    check_every: int = option(50, COUNT, "M",
        "Iterations between the checks of those two.")
    max_seconds: float | None = Options.like("max_seconds")
    neighbours: int | None = option(None, number(int, 1, 1000), "K",
        "For the score mnp@k. Default: the perplexity.")

    threads: int | None = option(None, number(int, 1, 4096), "N",
        "For each rank. Default: its share of the cores, up to OMP_NUM_THREADS. The result does not depend on it.")
    out: str | None = Options.like("out")
    checkpoint_seconds: float | Literal["off"] = Options.like("checkpoint_seconds")
    stall_seconds: float = Options.like("stall_seconds")
    quiet: bool = Options.like("quiet")
    encoding_version: int = Options.like("encoding_version")
    # fmt: on
