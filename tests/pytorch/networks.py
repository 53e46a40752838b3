import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm


def awkward(features, outputs):
    """Everything that a flat vector of parameters does not cover."""
    frozen = nn.Linear(features, 8).requires_grad_(False)
    return nn.Sequential(frozen, nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, outputs))


def convolutional(features, outputs):
    def block(inputs, channels):
        return nn.Conv2d(inputs, channels, 5), nn.BatchNorm2d(channels), nn.ReLU(), nn.MaxPool2d(2)

    return nn.Sequential(*block(1, 8), *block(8, 16), nn.Flatten(), nn.Dropout(0.25), nn.Linear(256, outputs))


class Centring(nn.Module):
    """Subtracts a running mean, which it replaces rather than changes, and counts its batches."""

    def __init__(self, features, name="mean"):
        super().__init__()
        self.name = name
        self.register_buffer(name, torch.zeros(features))
        self.register_buffer("batches", torch.tensor(2**60))  # beyond what any float can count

    def forward(self, rows):
        if self.training:
            self.batches += 1
            setattr(self, self.name, 0.9 * getattr(self, self.name) + 0.1 * rows.detach().mean(0))
        return rows - getattr(self, self.name)


class Shuffling(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.register_buffer("order", torch.randperm(features))

    def forward(self, rows):
        return rows[:, self.order]


def stateful(features, outputs):
    layers = Centring(features), nn.Linear(features, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), Shuffling(8)
    return nn.Sequential(*layers, spectral_norm(nn.Linear(8, outputs)))
