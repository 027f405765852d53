"""Screens reported demand and fills its gaps."""
