"""The pipeline of any dataset as plain functions: each reads a window, and commits its table."""
