"""Forecast models behind one protocol, and the rolling origins that drive them."""
