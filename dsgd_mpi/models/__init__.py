"""Losses on rows of data: their values, gradients and predictions."""
