"""Run by scripts/test --torch under mpiexec. Every rank simulates all workers in plain PyTorch, to compare with."""

import copy
import io
import resource
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
import torch
from mpi4py import MPI
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from dsgd_mpi import InputError
from dsgd_mpi.torch import Decentralized

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
PATH = torch.tensor(plain.metropolis(nx.path_graph(SIZE)))
torch.set_num_threads(1)


def network(seed=0, width=6):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Linear(width, 3)).double()


def batch(rank, step, rows=8):
    X = torch.randn(rows, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(1000 * rank + step))
    return X, X[:, :3].argmax(dim=1)


def loss_of(model, rows):
    return nn.functional.cross_entropy(model(rows[0]), rows[1])


def flat(model):
    return parameters_to_vector(model.parameters()).detach().clone()


def take_steps(model, optimizer, steps, rank=RANK):
    for step in steps:
        optimizer.zero_grad()
        loss_of(model, batch(rank, step)).backward()
        optimizer.step()


def adamw(model):
    return torch.optim.AdamW(model.parameters(), 0.02, eps=1e-4)


def simulated(rounds_by_rank, period):
    """Each worker's model after its rounds of `period` steps. One that has run out only goes on averaging."""
    models = [network() for _ in range(SIZE)]
    optimizers, corrections = [*map(adamw, models)], torch.zeros(SIZE, 1)
    for number in range(max(rounds_by_rank)):
        for rank, (model, optimizer) in enumerate(zip(models, optimizers, strict=True)):
            if is_busy := number < rounds_by_rank[rank]:
                take_steps(model, optimizer, range(number * period, (number + 1) * period - 1), rank)
                optimizer.zero_grad()
                loss_of(model, batch(rank, (number + 1) * period - 1)).backward()
            vector_to_parameters(flat(model) + corrections[rank], model.parameters())
            if is_busy:
                optimizer.step()
        snapshots = torch.stack([*map(flat, models)])
        corrections = PATH @ snapshots - snapshots
    return models


@pytest.mark.parametrize(("period", "unequal"), [(1, 0), (3, 0), (1, 2), (2, 3)])
def test_it_follows_its_equation_even_with_unequal_numbers_of_batches(period, unequal):
    rounds = [5 + unequal * (rank % 3) for rank in range(SIZE)]
    expected = simulated(rounds, period)
    optimizer = adamw(model := network(seed=RANK))
    with Decentralized(model, optimizer, topology="path", local_steps=period) as job:
        take_steps(model, optimizer, range(rounds[RANK] * period))
        job.mean(0)
        assert_close(flat(model), flat(expected[RANK]))
    assert_close(flat(model), torch.stack([*map(flat, expected)]).mean(dim=0))
    assert_close(model[1].running_var, torch.stack([each[1].running_var for each in expected]).mean(dim=0))
    assert all(torch.equal(theirs, flat(model)) for theirs in WORLD.allgather(flat(model)))
    assert job.statistics.rounds == (max(rounds) if SIZE > 1 else 0)
    take_steps(model, optimizer, range(RANK))  # alone again


def test_a_check_is_the_gradient_over_all_rows_at_the_average_and_changes_nothing():
    optimizer = adamw(model := network())
    validation = [[batch(rank, 99 + k, rows=2 + 3 * k + rank) for k in range(2)] for rank in range(SIZE)]
    with Decentralized(model, optimizer) as job:
        take_steps(model, optimizer, range(3 + RANK))
        with job.averaged():
            average = copy.deepcopy(model).eval()
            with pytest.raises(InputError, match="outside averaged"):
                job.state_dict()
        before, gradient = copy.deepcopy(model.state_dict()), model[0].weight.grad.clone()
        as_dicts = [{"rows": X, "labels": y} for X, y in validation[RANK]]
        check = job.check(lambda rows: loss_of(model, [*rows.values()]), as_dicts, epsilon=1e-9)
        assert_close(model.state_dict(), before, rtol=0, atol=0)
        assert model.training
        assert torch.equal(model[0].weight.grad, gradient)
        assert job.check(lambda rows: loss_of(model, rows), validation[RANK], 1.01 * check.gradient_sq).stop
    loss = loss_of(
        average, [torch.cat(each) for each in zip(*(rows for own in validation for rows in own), strict=True)]
    )
    gradient_sq = parameters_to_vector(torch.autograd.grad(loss, [*average.parameters()])).square().sum()
    assert check == (False, pytest.approx(loss.item()), pytest.approx(gradient_sq.item()))


@pytest.mark.parametrize(
    "options", [{}, {"local_steps": 3, "compress": "quantize:4"}, {"compress": "top-k:0.2"}], ids=str
)
def test_a_state_resumes_to_the_same_bits(options):
    optimizer = adamw(model := network())
    with Decentralized(model, optimizer, **options) as job:
        take_steps(model, optimizer, range(7 + RANK))
        torch.save([job.state_dict(), optimizer.state_dict()], saved := io.BytesIO())
        take_steps(model, optimizer, range(20, 30))
    optimizer = adamw(resumed := network(seed=5))
    with Decentralized(resumed, optimizer, **options) as job:
        state, moments = torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
        if SIZE > 1:
            with pytest.raises(InputError, match=f"is of rank 0 of {SIZE}"):
                job.load_state_dict(WORLD.bcast(state))
        job.load_state_dict(state)
        optimizer.load_state_dict(moments)
        take_steps(resumed, optimizer, range(20, 30))
    assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("compress", [None, "quantize:4", "top-k:0.2"])
def test_rounds_keep_the_mean_and_reach_it(compress):
    model = nn.Linear(400, 200)  # two pieces, if compressed
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    with Decentralized(model, optimizer, compress=compress):
        model.weight.data += torch.randn(200, 400, generator=torch.Generator().manual_seed(RANK))
        mean = torch.stack(WORLD.allgather(flat(model))).mean(dim=0)
        for _ in range(150):
            optimizer.step()
        assert_close(flat(model), mean, rtol=0, atol=1e-3)


def test_tied_weights_travel_once_and_frozen_ones_never_but_all_start_alike():
    torch.manual_seed(RANK)
    model = nn.ModuleList([nn.Embedding(10, 4), nn.Linear(4, 10, bias=False), nn.Linear(4, 4).requires_grad_(False)])
    model[1].weight = model[0].weight
    model.register_buffer("mask", mask := torch.tensor([-np.inf, 0.1]))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with Decentralized(model, optimizer) as job:
        optimizer.step()
    assert job.statistics.bytes_sent == 4 * 40 * (SIZE > 1)
    assert torch.equal(model[2].weight, WORLD.bcast(model[2].weight))
    assert mask.tolist() == torch.tensor([-np.inf, 0.1]).tolist()


def test_a_loop_with_loader_workers_accumulation_a_scaler_that_skips_and_a_schedule():
    model, scaler = network().float(), torch.amp.GradScaler("cpu")
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer := adamw(model), 0.99)
    X, y = batch(RANK, 0, rows=640)
    with Decentralized(model, optimizer) as job:
        for number, rows in enumerate(DataLoader(TensorDataset(X.float(), y), 8, num_workers=2)):
            with torch.autocast("cpu", torch.bfloat16):
                loss = loss_of(model, rows) * (np.inf if RANK == 0 and number == 10 else 1)
            scaler.scale(loss).backward()
            if number % 2:
                scaler.step(optimizer), scaler.update(), optimizer.zero_grad(), schedule.step()
    assert job.statistics.steps == 40 - (RANK == 0)
    assert loss_of(model.double(), batch(9, 0, rows=500)) < 0.6
    assert torch.get_num_threads() == 1


def test_bfloat16_mixes_in_float32():
    model = nn.Linear(300, 1, bias=False).bfloat16()
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    with Decentralized(model, optimizer, topology="path"):
        model.weight.data.copy_(torch.rand(1, 300, generator=torch.Generator().manual_seed(RANK)))
        exact = PATH[RANK] @ torch.stack(WORLD.allgather(flat(model))).double()
        optimizer.step(), optimizer.step()
        assert (flat(model) == exact.bfloat16()).float().mean() > 0.9  # the others are ties
        assert_close(flat(model).double(), exact, rtol=2**-8 + 1e-6, atol=0)


@pytest.mark.parametrize(("compress", "most"), [(None, 1.4), ("quantize:4", 3.3)])
def test_the_memory_beside_the_model(compress, most):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def job_for(model):
        return Decentralized(model, optimizer := torch.optim.SGD(model.parameters(), 0.1), compress=compress), optimizer

    job_for(nn.Linear(2, 2))[0].close()  # which loads the compiled code
    model, before = nn.Linear(5000, 5000), resident()
    job, optimizer = job_for(model)
    with job:
        optimizer.step(), optimizer.step()
        with job.averaged():
            assert resident() - before < most * 4 * 5000**2


def test_mistakes_are_named_on_every_rank():
    model = network(width=6 + RANK)
    with pytest.raises(InputError, match="parameters that the model has not"):
        Decentralized(model, adamw(network()))
    if SIZE > 1:
        with pytest.raises(InputError, match=r"model of rank 1 is not that of rank 0: they differ in 0\.bias"):
            Decentralized(model, adamw(model))
        with (
            pytest.raises(InputError, match="rank 0 takes a mean, where rank 1 ends the job"),
            Decentralized(model := network(), adamw(model)) as job,
        ):
            RANK or job.mean(1)
