import html
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import DSGD, run, train

import dsgd_mpi
from dsgd_mpi.api import report

NASTY = "=<script>alert(1)</script> $\\frac{$ _x"
PROBE = """<body><pre id="seen"></pre><iframe src="out/report.html" onload="
const page = this.contentDocument;
seen.textContent = JSON.stringify([page.title, page.scripts.length, [...page.images].map(i => i.naturalWidth > 0)]);
"></iframe>"""


def figures(folder):
    names = sorted(path.stem for path in Path(folder, "figures").glob("*.svg"))
    for name in names:
        ElementTree.parse(Path(folder, "figures", f"{name}.svg"))
        assert Path(folder, "figures", f"{name}.png").read_bytes().startswith(b"\x89PNG")
    page = Path(folder, "report.html").read_text()
    assert [link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:"] * len(names)
    return names


def test_a_studys_page_loads_in_a_browser_and_keeps_text_as_text():
    cases = [{"name": NASTY, "topology": "ring"}, {"name": "_wild", "step_size": 1e9}, {"topology": "hypercube"}]
    spec = {"title": NASTY, "data": "example:diabetes", "seeds": 2, "cases": cases, "vary": {"workers": [4, 6]}}
    dsgd_mpi.study(spec | {"cluster": {"latency_seconds": 1e-4, "bytes_per_second": 1e8}}, "out", jobs=1, quiet=True)
    assert figures("out") == ["cells", "communication", "tau-by-mixing", "validation-gradient", "validation-loss"]
    page = Path("out/report.html").read_text()
    assert all(words in page for words in ["2 diverged", "cannot exist", "A prediction, not a measurement"])
    assert Path("out/summary.csv").read_text().splitlines()[1].startswith("'=")

    if not (browser := shutil.which("chromium")):
        pytest.skip("there is no chromium to load the page in")
    Path("probe.html").write_text(PROBE)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--user-data-dir=profile", *offline]
    loaded = subprocess.run([browser, *flags, "--dump-dom", "probe.html"], capture_output=True, text=True, timeout=120)
    seen = html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', loaded.stdout)[1])
    assert seen == f'["{NASTY}",0,[true,true,true,true,true]]'.replace("\\", "\\\\")


def test_a_runs_page_has_its_graph_even_after_the_file_is_gone():
    Path("$a$.edgelist").write_text("0 1\n1 2\n")
    train("example:iris", topology="$a$.edgelist", out="run")
    Path("$a$.edgelist").unlink()
    assert run(DSGD, "report", "run").stdout == "run/report.html\n"
    assert figures("run") == ["consensus", "gradient", "graph", "loss"]


def test_a_diverged_run_has_a_report_and_a_missing_one_a_message():
    with pytest.raises(dsgd_mpi.DivergenceError):
        train("example:diabetes", step_size=50, out="run")
    assert "try --step-size" in report("run").read_text()
    with pytest.raises(ValueError, match="not the folder of a finished run"):
        report("nowhere")
