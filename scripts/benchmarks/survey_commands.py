"""Each whole command, warm, beside the script that a user would otherwise write, or a floor."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from harness import least_seconds
from survey_data import saved

import dsgd_mpi

FIT = """
import joblib, pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
table, text = pd.read_csv("mixed.csv"), make_column_selector(dtype_exclude="number")
columns = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
joblib.dump(make_pipeline(columns, SGDClassifier("log_loss")).fit(table.drop(columns="y"), table.y), "model")
"""
PREDICT = """
import sys, joblib, pandas as pd
model, table = joblib.load("model"), pd.read_csv("mixed.csv")
pd.DataFrame(model.predict_proba(table)).assign(y=model.predict(table)).to_csv(sys.stdout, index=False)
"""
PLOT = """
import pandas as pd
pd.read_csv("run/history.csv").plot(x="step", y=["validation_loss", "validation_gradient_sq"], logy=True, subplots=True)
import matplotlib.pyplot as plt
plt.savefig("plot.svg")
"""
EMBED = """
import pandas as pd
from sklearn.manifold import TSNE
pd.DataFrame(TSNE().fit_transform(pd.read_csv("numbers.csv").drop(columns="y"))).to_csv("embedding.csv")
"""
GRID = 'data = "mixed.csv"\nseeds = 2\n[fixed]\nworkers = 8\n[vary]\ntopology = ["ring", "star"]\n'
SET_UP = "train mixed.csv --algorithm dsgd --epsilon 0 --max-steps 0"
COMMANDS = {
    "train mixed.csv": FIT,
    "train mixed.csv --ranks 2": FIT,
    "predict run mixed.csv": PREDICT,
    "plan mixed.csv --check training": SET_UP,
    "resume new --max-steps 200": SET_UP,
    "report run": PLOT,
    "study grid.toml --out new/study": "train mixed.csv --workers 8",
    "embed numbers.csv --target y": EMBED,
}


def seconds(job):
    """Of a script, or of dsgd's arguments."""
    command = [sys.executable, "-c", job] if "\n" in job else [Path(sys.executable).with_name("dsgd"), *job.split()]

    def run():
        shutil.rmtree("new", ignore_errors=True)
        shutil.copytree("run", "new")
        if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode not in (0, 3):
            sys.exit(done.stderr)

    return least_seconds(run, least=2, budget=3)


def main():
    compileall.compile_dir(Path(dsgd_mpi.__file__).parent, quiet=1)
    print("\nSeconds for a whole command on 2,000 and 200,000 rows, and how many times that the other takes")
    cells = {command: [] for command in COMMANDS}
    for rows in (2000, 200_000):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            saved(rows)
            Path("grid.toml").write_text(GRID)
            dsgd_mpi.train(
                "mixed.csv", algorithm="dsgd", epsilon=0, max_steps=100, epoch_length=1, out="run", quiet=True
            )
            others = {}
            for command, other in COMMANDS.items():
                if rows == 2000 or other != EMBED:
                    ours, others[other] = seconds(command), others.get(other) or seconds(other)
                    cells[command].append(f"{ours:.2f} ({others[other] / ours:.1f}x)")
    for command, found in cells.items():
        print("|", " | ".join([command, *found]), "|")
