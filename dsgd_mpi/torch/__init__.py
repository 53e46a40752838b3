"""Decentralized training in your own PyTorch loop."""

from .decentralized import Check, Decentralized, Statistics

__all__ = ["Check", "Decentralized", "Statistics"]
