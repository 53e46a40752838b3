"""The module in whose name a user's file runs.

numba's `cache=True` stores a function with its module's name, and imports that module to load the function again.
"""
