"""A small transformer with tied embeddings learns the letters of Python's language reference.

    mpiexec -n 4 python language_model.py

The lines that end in "# ranks" are all that differs from a script for one process.
"""

import argparse
from pydoc_data.topics import topics

import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

from dsgd_mpi.torch import Decentralized  # ranks

LENGTH, WIDTH = 32, 64
parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--epochs", type=int, default=4)
seed, epochs = vars(parser.parse_args()).values()
torch.manual_seed(seed)
text = torch.tensor(list(" ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")))
windows = text[:240_000].unfold(0, LENGTH + 1, LENGTH)
training, held_out = windows[:-800], windows[-800:]


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters, self.places = nn.Embedding(128, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH) / 20)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.scores = nn.Linear(WIDTH, 128, bias=False)
        self.letters.weight = self.scores.weight
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(LENGTH))

    def forward(self, letters):
        return self.scores(self.layers(self.letters(letters) + self.places, self.mask, is_causal=True))


def loss_of(batch):
    return nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())


model = LanguageModel()
optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)

with Decentralized(model, optimizer) as job:  # ranks
    sampler = DistributedSampler(training, job.size, job.rank, seed=seed)  # ranks
    for epoch in range(epochs):
        sampler.set_epoch(epoch)  # ranks
        for batch in DataLoader(training, 16, sampler=sampler):
            optimizer.zero_grad()
            loss_of(batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        schedule.step()
        if job.check(loss_of, held_out[job.rank :: job.size].split(100), epsilon=1e-3).stop:  # ranks
            break

if job.rank == 0:  # ranks
    model.eval()
    print("loss", loss_of(held_out).item())
