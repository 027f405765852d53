"""pymc-forecast on Victoria, for structural.py to run in an environment that has it.

The model is the one that its example describes: an hourly random walk, 4 daily and 3 weekly
harmonics, quadratic temperature and Student-t noise. The priors are ours. Prints JSON.
"""

import json
import sys
from time import perf_counter, process_time

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc_forecast import Forecaster, Horizon, fourier_features, innovations, predict

WEEK = 168
STEPS = 30_000


def model(covariates: xr.DataArray, data: xr.DataArray | None = None) -> None:
    horizon = Horizon.from_data(covariates, data)
    # Standard steps, scaled afterwards: ADVI can diverge on steps that have the scale in them.
    drift = innovations(horizon, "drift", pm.Normal.dist(0, 1)) * pm.LogNormal("drift_sd", -5, 1)
    weights = pm.Normal("weights", 0, 1, dims="covariate")
    mean = pm.Normal("start", 5, 2) + pt.cumsum(drift) + pt.dot(covariates.values, weights)
    noise = pm.StudentT.dist(pm.Gamma("freedom", 10, 2), mu=0, sigma=pm.HalfNormal("scale", 0.5))
    predict(horizon, noise, mean)


def main(path: str) -> None:
    table = pd.read_csv(path, parse_dates=["time_local"])
    hours, heat = len(table), table["temp_c"].to_numpy()
    heat = (heat - heat[:-WEEK].mean()) / heat[:-WEEK].std()
    terms = np.column_stack(
        [
            fourier_features(hours, period=24, num_terms=4),
            fourier_features(hours, period=WEEK, num_terms=3),
            heat,
            heat**2,
        ]
    )
    times = {"time": table["time_local"].to_numpy()}
    covariates = xr.DataArray(terms, times | {"covariate": np.arange(terms.shape[1])})
    known = xr.DataArray(table["demand_gw"].to_numpy(), times)[:-WEEK]
    Forecaster(model, known, covariates[:-WEEK], num_steps=10)  # Fills the compiler's cache.
    wall, cpu = perf_counter(), process_time()
    fitted = Forecaster(model, known, covariates[:-WEEK], num_steps=STEPS, random_seed=0)
    wall, cpu = perf_counter() - wall, process_time() - cpu
    draws = fitted.forecast(covariates, num_samples=1000, random_seed=0)["predictions"]["forecast"]
    print(json.dumps({"wall": wall, "cpu": cpu, "draws": draws.values.reshape(-1, WEEK).tolist()}))


if __name__ == "__main__":
    main(sys.argv[1])
