"""Default runs against a converged reference, on held-out rows."""

import os
import sys

import numpy as np
from real_data import SETS, reference, split

import dsgd_mpi


def scored(predictions, training, test):
    """The mean loss and accuracy, each with its standard error over the test rows."""
    if predictions.ndim == 1:
        losses, hits = ((predictions - test[1]) / training[1].std()) ** 2 / 2, np.zeros(len(predictions))
    else:
        labels = np.searchsorted(np.unique(training[1]), test[1])
        losses, hits = -np.log(predictions[np.arange(len(labels)), labels]), predictions.argmax(axis=1) == labels
    return [statistic for each in (losses, hits) for statistic in (each.mean(), each.std() / len(each) ** 0.5)]


def compare(name, workers, seeds=None, **options):
    """For each number of workers: how far the test loss and accuracy are above the reference's, and the verdict."""
    read, model, usual_seeds = SETS[name]
    data, theirs, ours = read(), [], {count: [] for count in workers}
    for seed in range(seeds or usual_seeds):
        training, validation, test = split(data, seed, model != "least-squares")
        theirs.append(scored(reference(model, training, test[0], seed), training, test))
        for count, scores in ours.items():
            given = {"validation": validation, "model": model, "workers": count, "seed": seed}
            result = dsgd_mpi.train(*training, quiet=True, **given, **options)
            predict = result.predict_proba if result.classes else result.predict
            scores.append(scored(predict(test[0]), training, test))
    loss, loss_error, accuracy, accuracy_error = np.mean(theirs, axis=0)
    verdicts = {}
    for count, scores in ours.items():
        our_loss, _, our_accuracy, _ = np.mean(scores, axis=0)
        passes = our_loss <= 1.05 * loss + loss_error + 0.002 and our_accuracy >= accuracy - 0.01 - accuracy_error
        verdicts[count] = our_loss / loss - 1, our_accuracy - accuracy, passes
    return loss, accuracy, verdicts


def main():
    print("| Data | Reference loss, accuracy | Loss, % above | Accuracy, points above | Bar |\n|---|---|---|---|---|")
    missed = False
    for name in os.environ["SETS"].split(";") if "SETS" in os.environ else SETS:
        # 64 copies of a large model would add many minutes.
        workers = (1, 8) if name.startswith(("mnist", "fashion", "rcv1")) else (1, 8, 64)
        loss, accuracy, verdicts = compare(name, workers)
        losses, accuracies, passes = zip(*verdicts.values(), strict=True)
        cells = [
            name,
            f"{loss:.3g}" + (f", {accuracy:.1%}" if accuracy else ""),
            " / ".join(f"{round(100 * above):+d}" for above in losses),
            " / ".join(f"{100 * above:+.1f}" for above in accuracies) if accuracy else "",
            "met" if all(passes) else "MISSED",
        ]
        print("|", " | ".join(cells), "|", flush=True)
        missed |= not all(passes)
    sys.exit(missed)
