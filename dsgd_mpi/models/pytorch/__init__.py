"""A PyTorch module as a model. This is the only package that imports torch."""
