"""Zones: a fourth level, with tables of its own, made once the levels above are published."""
