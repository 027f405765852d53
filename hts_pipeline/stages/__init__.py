"""The pipeline as plain functions: each reads a window, computes, and commits its table."""
