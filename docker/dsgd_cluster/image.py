"""The nodes' image, which is built again whenever something that goes into it has changed."""

import hashlib
import io
import os
import subprocess
import tarfile
from pathlib import Path

from .engine import ClusterError, FailedCallError, attempt, call, note

ROOT = Path(__file__).resolve().parents[2]
IMAGE = "dsgd-mpi-node"

_PUBLIC_BASE, _HOME_MADE_BASE = "debian:bookworm-slim", "dsgd-mpi-base"
_SOURCES = ("docker/Dockerfile", "docker/node/*", "pyproject.toml", "constraints.txt", "dsgd_mpi/**/*.py")
_PASSED_ON = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PIP_INDEX_URL")


def default_base() -> str:
    for base in (_HOME_MADE_BASE, _PUBLIC_BASE):
        if _inspect(base, "{{.Id}}"):
            return base
    note(f"pulling {_PUBLIC_BASE}")
    if attempt("docker", "pull", _PUBLIC_BASE, patience=10) is not None:
        return _PUBLIC_BASE
    note(f"cannot pull {_PUBLIC_BASE}")
    if subprocess.run([ROOT / "docker/make-base"]).returncode:
        raise ClusterError("there is no base image; run docker/make-base as root, or name one with --base")
    return _HOME_MADE_BASE


def ensure_image(base: str) -> str:
    """Bring the image up to date, and return a digest of what it was built from."""
    context = _context()
    digest = hashlib.sha256(base.encode() + context).hexdigest()[:16]
    if _inspect(IMAGE, '{{index .Config.Labels "dsgd.source"}}') != digest:
        note(f"building {IMAGE} on {base}; the first time takes some minutes")
        arguments = [f"BASE={base}", *filter(os.environ.get, _PASSED_ON)]
        # The host's network, so that a proxy on localhost or behind a VPN is reached as it is from the host.
        command = ["docker", "build", "--quiet", "--force-rm", "--network=host", "--file=docker/Dockerfile"]
        command += [f"--tag={IMAGE}", f"--label=dsgd.source={digest}", *(f"--build-arg={each}" for each in arguments)]
        try:
            call(*command, "-", patience=30, given=context)
        except FailedCallError as error:
            note(str(error))
            raise ClusterError("the image could not be built. Behind a proxy, set https_proxy and PIP_CERT") from None
    return digest


def _context() -> bytes:
    """The build's files as an archive without dates, so that equal files give equal bytes."""
    files = {str(path.relative_to(ROOT)): path for pattern in _SOURCES for path in sorted(ROOT.glob(pattern))}
    if bundle := os.environ.get("PIP_CERT") or os.environ.get("SSL_CERT_FILE"):
        files["ca-bundle.crt"] = Path(bundle)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, path in files.items():
            content, entry = path.read_bytes(), tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def _inspect(image: str, template: str) -> str | None:
    return attempt("docker", "image", "inspect", "--format", template, image)
