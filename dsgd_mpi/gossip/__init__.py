"""Neighbour averaging. It needs a topology and a communicator, and knows nothing of models or data."""
