"""Run dsgd across Docker containers, one rank in each."""

import argparse
import re
import secrets
import shlex
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

from . import files, job, nodes
from .engine import ClusterError, compose_command, note, require_engine
from .image import default_base, ensure_image
from .nodes import Cluster
from .recorded import checkpoints, recorded_names


def main() -> NoReturn:
    # dsgd's arguments are its own to parse, --help included.
    is_job = sys.argv[1:2] in (["train"], ["resume"], ["doctor"])
    given = _parser().parse_args(sys.argv[1:2] if is_job else None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that a run folder is given back
    try:
        require_engine()
        with nodes.exclusively():
            sys.exit(given.action(sys.argv[2:] if is_job else given))
    except (ClusterError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def up(given: argparse.Namespace) -> int:
    cluster = Cluster(given.size, given.base or default_base(), given.rate)
    compose_command()  # fails now rather than after a long build
    ensure_image(cluster.base)
    cluster.save()
    note(f"up: a job will start {', '.join(cluster.hosts)}")
    return 0


def down(_: argparse.Namespace) -> int:
    nodes.remove()
    return 0


def doctor(arguments: list[str]) -> int:
    return _run(["doctor", *arguments], [])


def train(arguments: list[str]) -> int:
    words = _words(arguments)
    if "--out" not in words:  # the folder has to be known before it can be mounted
        words += ["--out", f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{nodes.NAME}-{secrets.token_hex(2)}"]
        arguments = [*words[-2:], *arguments]
    out = dict(zip(words, [*words[1:], ""], strict=True))["--out"]
    folder = files.absolute(out)
    if not out:
        raise ClusterError("--out needs the name of a folder")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ClusterError(f"{out} already holds something, and a run never overwrites; choose another --out")
    return _run_in(folder, ["train", *arguments], words)


def resume(arguments: list[str]) -> int:
    words = _words(arguments)
    for folder in map(files.absolute, words):
        if checkpoints(folder):
            return _run_in(folder, ["resume", *arguments], words + recorded_names(folder))
    if "--help" in words:
        return _run(["resume", *arguments], [])
    raise ClusterError("resume needs a run folder that has a checkpoint: docker/cluster resume RUN")


def _run_in(folder: Path, arguments: list[str], names: list[str]) -> int:
    with files.lent(folder) as writable:
        status = _run(arguments, [writable, *files.inputs(names, nodes.STATE / "copies")])
    if status not in job.ORDERLY and checkpoints(folder):
        note(f"to go on from the last checkpoint: {shlex.join([sys.argv[0], 'resume', str(folder)])}")
    return status


def _run(arguments: list[str], mounts: list[files.Mount]) -> int:
    cluster = Cluster.load()
    cluster.start(mounts)
    return job.run(cluster, arguments)


def _words(arguments: list[str]) -> list[str]:
    """With --name=value as two."""
    return [word for each in arguments for word in (each.split("=", 1) if each.startswith("--") else [each])]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="docker/cluster", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for action, help in {
        up: "N [--rate RATE] [--base IMAGE]: give each job N containers, building their image if need be",
        train: "DATA [OPTIONS]: dsgd train",
        resume: "RUN [OPTIONS]: dsgd resume",
        doctor: "dsgd doctor",
        down: "remove the containers, their network and their keys",
    }.items():
        commands.add_parser(action.__name__, help=help).set_defaults(action=action)
    commands.choices["up"].add_argument("size", type=_size, metavar="N", help="the number of containers")
    commands.choices["up"].add_argument("--rate", type=_rate, help="the most that each may send, as in 10mbit")
    commands.choices["up"].add_argument("--base", metavar="IMAGE", help="the image to build on")
    return parser


def _size(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 250):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to 250, not {text!r}")
    return int(text)


def _rate(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kmg])bit", text.lower())
    bits = int(float(match[1]) * {"k": 1e3, "m": 1e6, "g": 1e9}[match[2]]) if match else 0
    if not 1e4 <= bits <= 1e10:
        raise argparse.ArgumentTypeError(f"must be from 10kbit to 10gbit, as in 10mbit, not {text!r}")
    return bits
