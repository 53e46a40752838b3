"""Run by `scripts/test --torch`."""

import copy
from pathlib import Path

import numpy as np
import plain
import pytest
import torch
from helpers import DSGD, assert_same_run, resume, run, steps, strictly, train
from networks import awkward
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import dsgd_mpi

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

NETWORKS = Path(__file__).with_name("networks.py")
X, y, _ = plain.rows_for("softmax", rows=300)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def zero_linear(features, outputs):
    layer = nn.Linear(features, outputs)
    for tensor in layer.parameters():
        nn.init.zeros_(tensor)
    return layer


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("softmax", {"workers": 3}),
        ("softmax", {"algorithm": "svrg", "epoch_length": 7}),
        ("least-squares", {"workers": 4, "algorithm": "gradient-tracking", "partition": "iid"}),
        ("least-squares", {"workers": 4, "momentum": 0.5, "device": "cpu:0"}),  # the path of a GPU, with its copies
    ],
    ids=str,
)
def test_a_linear_module_takes_the_steps_of_the_built_in_model(model, options):
    X, y, _ = plain.rows_for(model)
    ours, _ = steps(X, y, 30, model=zero_linear, dtype="float64", **options)
    theirs, _ = steps(X, y, 30, model=model, l2=0, **options | {"device": None})
    assert_allclose(ours.parameters, theirs.parameters, atol=1e-12)
    assert ours.validation_loss == pytest.approx(theirs.validation_loss)


def test_one_worker_matches_pytorchs_own_loop_with_batch_norm_and_frozen_layers():
    module = awkward(5, 3).double()
    module[4].p = 0
    before, loss = copy.deepcopy(module.state_dict()), nn.CrossEntropyLoss(label_smoothing=0.1)
    result, _ = steps(X, y, 25, model=module, loss=loss, dtype="float64", batch_size=8)
    assert all(torch.equal(tensor, module.state_dict()[name]) for name, tensor in before.items())

    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    for t in range(25):
        rows = plain.batch(0, 0, t, 8, range(300))
        optimiser.zero_grad()
        loss(module(torch.tensor(X[rows])), torch.tensor(y[rows]).long()).backward()
        optimiser.step()
    assert_allclose(result.module(torch.tensor(X)).detach(), module.eval()(torch.tensor(X)).detach(), atol=1e-10)
    assert result.validation_loss == pytest.approx(loss(module(torch.tensor(X)), torch.tensor(y).long()).item())


def test_dropout_is_on_in_steps_and_off_in_checks_and_leaves_the_callers_generator_alone():
    module, state = nn.Sequential(nn.Dropout(0.5), nn.Linear(5, 3)), torch.get_rng_state()
    dropped, again = (train(X, y, model=module, max_steps=50, validation="train") for _ in range(2))
    assert torch.equal(state, torch.get_rng_state())
    assert_same_run(dropped, again)
    assert dropped.validation_loss == pytest.approx(dropped.evaluate(X, y)["loss"], rel=1e-5)
    module[0].p = 0
    assert not np.allclose(dropped.parameters, train(X, y, model=module, max_steps=50, validation="train").parameters)


def test_parameters_are_views_of_the_workers_vectors():
    seen = set()

    class Telling(nn.Linear):
        def forward(self, rows):
            seen.update([self.weight.data_ptr()] * self.training)
            assert not self.training or self.bias.data_ptr() == self.weight.data_ptr() + 15 * 4
            return super().forward(rows)

    steps(X, y, 20, model=Telling(5, 3), workers=3)
    assert len(seen) == 2 * 3


def test_ranks_and_a_resume_give_the_bits_of_one_process_and_the_folder_predicts():
    np.savetxt("data.csv", np.column_stack([X, y]), delimiter=",")
    model = ["--model", f"{NETWORKS}:awkward"]
    done = run(DSGD, "train", "data.csv", *model, "--workers", 3, "--max-steps", 130, "--out", "run", ranks=2)
    assert done.returncode == 3, done.stderr
    unbroken = train("data.csv", model=awkward, workers=3, max_steps=300)
    assert_same_run(resume("run", model=awkward, max_steps=300), unbroken)
    assert unbroken.validation_accuracy > 0.6
    assert_array_equal(dsgd_mpi.load("run", awkward(5, 3)).predict_proba(X), unbroken.predict_proba(X))
    with pytest.raises(ValueError, match="frozen parameters are not"):
        resume("run", model=awkward(5, 3))


@pytest.mark.parametrize("options", [{"momentum": 0.9}, {"algorithm": "exact-diffusion"}, {"workers": 16}], ids=str)
def test_batch_norm_trains_under_other_methods_and_the_smallest_default_batch(options):
    def build():
        return nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))

    assert train(X / 20, y, model=build, max_steps=300, **{"workers": 4} | options).validation_accuracy > 0.6


def test_a_frozen_batch_norm_stays_as_it_is():
    module = nn.Sequential(nn.BatchNorm1d(5).eval().requires_grad_(False), nn.Linear(5, 3))
    assert train(5 * X, y, model=module, max_steps=50).module[0].running_var.tolist() == [1] * 5


@pytest.mark.parametrize(
    ("head", "width", "loss"), [(nn.Softmax(1), 2, None), (nn.Sigmoid(), 1, None), (nn.Sigmoid(), 1, nn.BCELoss())]
)
def test_a_module_may_give_probabilities(head, width, loss):
    result = train(
        X, y > 0, model=nn.Sequential(nn.Linear(5, width), head), loss=loss, max_steps=300, validation="train"
    )
    own = result.module(torch.tensor(X).float())[:, -1].detach().numpy()
    assert_allclose(result.predict_proba(X)[:, 1], own, atol=1e-6)
    assert result.validation_accuracy == pytest.approx(np.mean((own > 0.5) == (y > 0)))
    assert result.validation_loss == pytest.approx(-np.mean(np.log(np.where(y > 0, own, 1 - own))), rel=1e-4)


def test_images_keep_their_shape_and_two_classes_may_have_one_score():
    images = torch.randn(200, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    labels = np.where(images.sum((1, 2, 3)) > 0, "bright", "dark")
    result = train(images, labels, model=nn.Sequential(nn.Conv2d(1, 1, 4), nn.Flatten()), max_steps=500)
    assert np.mean(result.predict(images) == labels) > 0.9
    assert_array_equal(result.module(images)[:, 0] > 0, result.predict(images) == "dark")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": nn.Linear(5, 7)}, "gives 7 numbers for a row, but the target needs 3"),
        ({"model": nn.Linear(9, 3)}, "fails on rows of shape"),
        ({"model": awkward, "algorithm": "svrg"}, "svrg does not work with batch norm"),
        ({"model": awkward, "input_shape": "2,2"}, "a row has 5"),
        ({"model": awkward, "loss": "nl_loss"}, "did you mean 'nll_loss'"),
        ({"model": awkward, "loss": nn.CrossEntropyLoss(reduction="sum")}, "must be a mean"),
        ({"model": awkward, "device": "cuda:99"}, "cannot use --device cuda:99"),
        ({"model": awkward, "loss": nn.MSELoss(), "task": "classes"}, "mse_loss is for a quantity"),
        ({"model": awkward, "loss": nn.SoftMarginLoss()}, "unknown loss"),
        ({"model": awkward, "batch_size": 1}, "does not work with batch norm"),
        ({"model": nn.LSTM(5, 3)}, "must return one"),
        ({"model": nn.LazyLinear(3)}, "lazy layers"),
        ({"model": lambda: 3}, "must return an nn.Module"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        train(X, y, **options)


def test_a_convolutional_network_learns_mnist_on_two_ranks(real_data):
    options = ["--model", f"{NETWORKS}:convolutional", "--input-shape", "1,28,28", "--max-steps", 1500, "--json"]
    done = run(DSGD, "train", real_data / "mnist_5k.csv.gz", *options, ranks=2)
    print(done.stdout)
    assert strictly(done.stdout)["validation_accuracy"] > 0.95
