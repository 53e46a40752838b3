"""Ranks and their messages. Nothing outside this package imports mpi4py."""
