"""Scores of forecasts, and the choices that rest on them. Everything works on arrays."""
