"""Models that a user supplies: those of statsforecast, and regressors of scikit-learn."""
