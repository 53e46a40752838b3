"""Whatever a module does in a plain PyTorch loop, it does here. Run by `scripts/test --torch`."""

import copy
import random
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import plain
import pytest
import torch
from helpers import DSGD, assert_same_run, resume, run, steps, train
from networks import Centring, Shuffling, stateful
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import dsgd_mpi
from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.models.pytorch.architecture import Torch
from dsgd_mpi.options import Options
from dsgd_mpi.training.problem import Supplier

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

HERE = Path(__file__).parent
X, y, _ = plain.rows_for("softmax", rows=300)


def built(make, seed=0):
    torch.manual_seed(seed)
    return make()


def plain_step(module, worker, step, dtype=torch.float64):
    """Leaves the gradients in the module."""
    rows = plain.batch(0, worker, step, 8, range(300))
    module.zero_grad()
    nn.functional.cross_entropy(module(torch.tensor(X[rows], dtype=dtype)), torch.tensor(y[rows]).long()).backward()


def assert_same_state(ours, theirs):
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    for name, tensor in theirs.state_dict().items():
        torch.testing.assert_close(ours.state_dict()[name], tensor, atol=1e-10, rtol=0, msg=name)


class Remembering(nn.Module):
    """Has a buffer that is made by the first batch, one that grows, and one that changes only late."""

    def __init__(self):
        super().__init__()
        self.register_buffer("first", None)
        self.register_buffer("seen", torch.zeros(0))
        self.register_buffer("is_warm", torch.tensor(False))

    def forward(self, rows):
        if self.training:
            self.first = rows[0].clone() if self.first is None else self.first
            self.seen = torch.cat([self.seen, rows[:1, 0]])
            self.is_warm.fill_(len(self.seen) > 15)
        return rows - self.first + self.seen.mean() if self.is_warm else rows


class Masked(nn.Linear):
    """Its hook reads a buffer that changes."""

    def __init__(self):
        super().__init__(5, 3)
        self.register_buffer("mask", torch.rand(3, 5) < 0.5)
        self.weight.register_hook(lambda gradient: gradient * self.mask)

    def forward(self, rows):
        if self.training:
            self.mask = self.mask.roll(1, 1)
        return super().forward(rows)


class Recomputing(nn.Sequential):
    def forward(self, rows):
        return checkpoint(self[1], self[0](rows), use_reentrant=True) if self.training else super().forward(rows)


def clip(parameter):
    parameter.grad.clamp_(-0.01, 0.01)


def hooked():
    layer, mask = nn.Linear(5, 3), torch.rand(3, 5) < 0.5
    layer.weight.register_hook(lambda gradient: gradient * mask)
    layer.bias.register_post_accumulate_grad_hook(clip)
    return layer


MODULES = {
    "running mean": lambda: nn.Sequential(Centring(5), nn.Linear(5, 3)),
    "running mean named as batch norm's": lambda: nn.Sequential(Centring(5, "running_mean"), nn.Linear(5, 3)),
    "cumulative batch norm": lambda: nn.Sequential(nn.BatchNorm1d(5, momentum=None), nn.Linear(5, 3)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(5, 3)),
    "spectral norm by a hook": lambda: nn.utils.spectral_norm(nn.Linear(5, 3)),
    "buffers that come late": lambda: nn.Sequential(Remembering(), nn.Linear(5, 3)),
    "gradient hooks": hooked,
    "a hook on a buffer": Masked,
    "pruned": lambda: prune.random_unstructured(nn.Linear(5, 3), "weight", 0.5),
    "recomputed": lambda: Recomputing(nn.Linear(5, 4), nn.Linear(4, 3)),
}


@pytest.mark.parametrize("make", MODULES.values(), ids=MODULES)
def test_one_worker_matches_a_plain_loop_through_checks_a_resume_and_the_folder(make):
    module = built(make).double()
    steps(X, y, 18, model=module, dtype="float64", batch_size=8, epoch_length=7, out="run")
    result = resume("run", X, y, model=module, max_steps=25)

    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    for t in range(25):
        plain_step(module, 0, t)
        optimiser.step()
    assert_same_state(result.module, module)
    assert_same_state(dsgd_mpi.load("run", built(make, seed=1)).module, module)
    loss = nn.functional.cross_entropy(module.eval()(torch.tensor(X)), torch.tensor(y).long()).item()
    assert (result.validation_loss, result.training_loss) == pytest.approx((loss, loss))


def test_workers_match_replicas_that_keep_their_own_buffers():
    def make():
        return nn.Sequential(Centring(5), Shuffling(5), parametrizations.spectral_norm(nn.Linear(5, 3))).double()

    result, _ = steps(X, y, 20, model=built(make), dtype="float64", batch_size=8, workers=4, epoch_length=6)
    replicas, ring = [built(make) for _ in range(4)], torch.tensor(1 - np.roll(np.eye(4), 2, axis=0)) / 3
    for t in range(20):
        for worker, replica in enumerate(replicas):
            plain_step(replica, worker, t)
        for same in zip(*(replica.parameters() for replica in replicas), strict=True):
            for tensor, mixed in zip(same, torch.tensordot(ring, torch.stack(same).detach(), 1), strict=True):
                tensor.data = mixed - 0.1 * tensor.grad
    states, average = [replica.state_dict() for replica in replicas], make()
    floats = [name for name, tensor in states[0].items() if tensor.is_floating_point()]
    average.load_state_dict(states[0] | {name: sum(state[name] for state in states) / 4 for name in floats})
    assert_same_state(result.module, average)


def test_a_run_that_goes_back_takes_its_buffers_along():
    def make():
        return nn.Sequential(nn.Linear(5, 4), Centring(4), nn.Linear(4, 1))

    result = train(30 * X, 30 * X[:, 0], model=make, algorithm="dsgd", max_steps=1500, epoch_length=100)
    assert not np.isfinite(result.history["validation_loss"]).all()
    assert result.validation_r2 > 0.9


def test_the_returned_point_has_the_buffers_of_its_own_check():
    def make():
        return nn.Sequential(Centring(5), nn.Linear(5, 60), nn.ReLU(), nn.Linear(60, 3))

    labels = np.random.default_rng(0).integers(3, size=300)
    result = train(X[:40], labels[:40], model=make, validation=(X[40:], labels[40:]))
    assert result.module[0].batches - 2**60 < result.steps
    assert result.evaluate(X[40:], labels[40:])["loss"] == pytest.approx(result.validation_loss, rel=1e-5)
    assert result.evaluate(X[:40], labels[:40])["loss"] == pytest.approx(result.training_loss, rel=1e-5)


def test_buffers_have_the_same_bits_on_two_ranks_and_after_a_resume():
    np.savetxt("data.csv", np.column_stack([X, y]), delimiter=",")
    options = ["--model", f"{HERE}/networks.py:stateful", "--workers", 3, "--max-steps", 130, "--out", "run"]
    done = run(DSGD, "train", "data.csv", *options, ranks=2)
    assert done.returncode == 3, done.stderr
    unbroken = train("data.csv", model=stateful, workers=3, max_steps=200)
    resumed = resume("run", model=stateful(5, 3), max_steps=200)  # whose own buffers are other random ones
    assert_same_run(resumed, unbroken)
    assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))


@pytest.mark.parametrize("algorithm", ["dsgd", "gradient-tracking"])
def test_batch_norm_with_a_large_momentum_has_the_mean_of_the_workers_statistics(algorithm):
    module = nn.Sequential(nn.BatchNorm1d(5, momentum=0.9), nn.Linear(5, 3)).double()
    result, _ = steps(X, y, 50, model=module, dtype="float64", workers=4, batch_size=8, algorithm=algorithm)
    replicas = [copy.deepcopy(module) for _ in range(4)]
    for t, worker in product(range(50), range(4)):
        plain_step(replicas[worker], worker, t)
    assert_allclose(result.module[0].running_var, sum(replica[0].running_var for replica in replicas) / 4)


def test_a_run_may_start_from_the_buffers_of_another_but_not_load_those_of_another_module():
    first = train(X, y, model=stateful, max_steps=100, out="run")
    second = train(X, y, model=stateful, max_steps=1, init="run/model.npz")
    assert second.history["validation_loss"][0] == first.validation_loss
    with pytest.raises(ValueError, match=r"has the buffer 0\.0\.batches"):
        dsgd_mpi.load("run", nn.Sequential(stateful(5, 3))).predict(X)


def test_a_parameter_that_the_module_changes_by_itself_is_refused():
    class Drifting(nn.Linear):
        def forward(self, rows):
            self.bias.data += self.training
            return super().forward(rows)

    module = Drifting(5, 3)
    module.bias.requires_grad_(False)
    with pytest.raises(ValueError, match="changes bias, a parameter without a gradient"):
        train(X, y, model=module)


def test_autocast_around_train_is_autocast_around_each_forward_pass():
    def make():
        return nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))

    module = built(make)
    with torch.autocast("cpu"):
        result, _ = steps(X, y, 25, model=module, batch_size=8)
    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    for t in range(25):
        with torch.autocast("cpu"):
            plain_step(module, 0, t, torch.float32)
        optimiser.step()
    assert_allclose(result.parameters, nn.utils.parameters_to_vector(module.parameters()).detach(), atol=1e-5)


def test_random_numbers_of_any_origin_follow_the_seed_also_in_checks():
    class Noisy(nn.Linear):
        def forward(self, rows):
            return super().forward(rows + torch.randn_like(rows) + np.random.rand() + random.random())  # noqa: NPY002

    module = Noisy(5, 3)
    state = torch.get_rng_state()
    first = train(X, y, model=module, max_steps=120, workers=2)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1), np.random.rand(), random.random()  # noqa: NPY002
    assert_same_run(train(X, y, model=module, max_steps=120, workers=2), first)


def test_the_runs_of_a_study_do_not_see_each_others_buffers():
    fixed = {"model": stateful(5, 3), "max_steps": 30}
    alone = {seed: train(X, y, seed=seed, **fixed).training_loss for seed in range(3)}
    for jobs in (1, 2):
        runs = dsgd_mpi.study({"data": (X, y), "seeds": 3, "fixed": fixed}, jobs=jobs, quiet=True).runs
        assert {run["seed"]: run["training_loss"] for run in runs} == alone


@pytest.mark.parametrize(
    "options",
    [
        {"model": nn.Linear(100, 100), "loss": nn.CrossEntropyLoss()},
        {"model": nn.Linear(100, 100)},
        {"model": nn.Linear, "loss": "cross_entropy"},
        {"model": lambda features, outputs: (nn.Linear(features, outputs), nn.CrossEntropyLoss())},
        {"model": nn.Linear(100, 100), "loss": lambda scores, labels: nn.functional.cross_entropy(scores, labels)},
    ],
)
def test_a_hundred_classes_are_classes(options):
    labels = np.arange(1000) % 100
    result = train(10 * np.eye(100)[labels], labels, max_steps=300, **options)
    assert result.classes == list(range(100))
    assert result.validation_accuracy > 0.9


def test_small_whole_numbers_are_a_quantity_under_a_loss_for_one():
    assert train(X, y, model=nn.Linear, loss=nn.MSELoss(), max_steps=10).classes is None


@pytest.mark.parametrize(
    ("name", "gpus", "chosen"),
    [("cuda", 2, [0, 0, 1, 1, 0]), ("cuda", 1, [0] * 5), ("cuda:1", 2, [1] * 5)],
)
def test_the_ranks_of_a_host_take_its_gpus_in_turn(monkeypatch, name, gpus, chosen):
    """On mocks of CUDA and of five ranks, dealt in turn to two hosts."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch, "zeros", lambda *size, device: None)
    network, devices = Communicator(), []
    network.allgather = lambda host: list("ababa")
    for network.rank in range(5):
        devices.append(Torch(nn.Linear(5, 3), Options.of(device=name), 5, 3, Supplier().place_on_host(network)).device)
    assert devices == [torch.device("cuda", index) for index in chosen]


@pytest.mark.parametrize("name", ["awkward", "stateful"])
def test_a_released_folder_predicts_as_it_did_and_resumes(name):
    shutil.copytree(HERE / "format-1", "released")
    folder, model, expected = f"released/{name}", f"{HERE}/networks.py:{name}", np.load(f"released/{name}.npz")
    assert_allclose(dsgd_mpi.load(folder, model).predict_proba(X[:20]), expected["probabilities"], atol=1e-6)
    assert train(X, y, model=model, init=f"{folder}/model.npz", max_steps=1).history["validation_loss"][0] < 1
    stopped, resumed = dsgd_mpi.load(folder, model).history[-1], resume(folder, model=model, max_steps=200)
    later = resumed.history[resumed.history["step"] >= stopped["step"]]
    assert resumed.algorithm == "adam"
    assert later["validation_loss"][0] == pytest.approx(stopped["validation_loss"], rel=1e-5)
    assert resumed.validation_loss < resumed.history["validation_loss"][0]
    if name == "stateful":  # whose buffers stood still until now
        (returned,) = later["step"][later["validation_loss"] == resumed.validation_loss]
        assert resumed.module[0].batches == 2**60 + int(returned - stopped["step"]) > 2**60


def test_a_released_run_with_a_step_size_goes_on_as_it_would_have():
    shutil.copytree(HERE / "format-1", "released")
    resumed = resume("released/constant-step", model=f"{HERE}/networks.py:awkward", max_steps=200)
    layer = resumed.module[2]  # whose statistics followed the parameters then
    expected = np.load("released/constant-step.npy")
    assert_allclose([*resumed.parameters, *layer.running_mean, *layer.running_var], expected, atol=1e-4)
