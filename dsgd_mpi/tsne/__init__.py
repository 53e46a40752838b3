"""Exact t-SNE. docs/embedding.md has the formulas."""
