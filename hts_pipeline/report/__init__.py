"""One self-contained HTML page about any hierarchy's forecasts. It knows nothing of storage."""
