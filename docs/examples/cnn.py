"""A CNN with augmentation and batch norm, on scikit-learn's digits: mpiexec -n 4 python cnn.py

The lines that end in "# ranks" are all that differs from a script for one process.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from dsgd_mpi.torch import Decentralized  # ranks

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--epochs", type=int, default=20)
seed, epochs = vars(parser.parse_args()).values()
torch.manual_seed(seed)
X, y = load_digits(return_X_y=True)
images, labels = torch.tensor(X / 16).float().view(-1, 1, 8, 8), torch.tensor(y)
training, held_out = TensorDataset(images[::2], labels[::2]), (images[1::2], labels[1::2])


def block(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()


def shifted(images):
    down, right = torch.randint(3, (2,)).tolist()
    return nn.functional.pad(images, (1, 1, 1, 1))[..., down : down + 8, right : right + 8]


model = nn.Sequential(*block(1, 16), *block(16, 32), nn.MaxPool2d(2), *block(32, 32), nn.Flatten(), nn.Linear(512, 10))
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)

with Decentralized(model, optimizer) as job:  # ranks
    sampler = DistributedSampler(training, job.size, job.rank, seed=seed)  # ranks
    for epoch in range(epochs):
        sampler.set_epoch(epoch)  # ranks
        for inputs, targets in DataLoader(training, 16, sampler=sampler):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(shifted(inputs)), targets).backward()
            optimizer.step()
        schedule.step()

if job.rank == 0:  # ranks
    print("accuracy", (model.eval()(held_out[0]).argmax(dim=1) == held_out[1]).float().mean().item())
