"""Compiled loops. Importing any module here imports Numba, so callers import them late."""
