"""What users enter with `hts adjust`: changes to forecasts, bad history and outside forecasts."""
