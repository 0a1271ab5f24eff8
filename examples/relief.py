"""Krige the relief of South America and its seas from scattered heights."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from trueridge import KernelRidgeCV, kernels

grid = pd.read_csv(Path(__file__).with_name("relief.csv.gz"))
cells = grid[["longitude", "latitude"]].to_numpy()
height = grid["height"].to_numpy()

# Pretend that a quarter of the cells were surveyed, and none in one patch of the Atlantic.
in_patch = np.hypot(*(cells - [-42, -38]).T) < 7
surveyed = (np.random.default_rng(0).random(len(cells)) < 0.25) & ~in_patch

kernel = kernels.Matern(nu=0.5).on_sphere()  # terrain is rough, and the Earth is round
model = KernelRidgeCV(kernel=kernel).fit(cells[surveyed], height[surveyed])
mean, std = model.predict(cells, return_std=True)

error = (mean - height)[~surveyed]
rmse = np.sqrt(np.mean(error**2))
within = np.abs(error) < 2 * std[~surveyed]
print(f"From {surveyed.sum():,} heights, the others have an RMSE of {rmse:.0f} m.")
print(f"{within.mean():.0%} of them lie within two deviations.")
print(f"The fit is {model.certificate_.status}.")

figure = Figure((8, 4.2), layout="constrained")
panels = [
    ("Predicted height, m", mean, {"cmap": "BrBG_r", "norm": TwoSlopeNorm(0)}),
    ("Standard deviation, m", std, {"cmap": "Purples"}),
]
for axes, (title, values, colours) in zip(figure.subplots(1, 2), panels, strict=True):
    image = grid.assign(value=values).pivot(index="latitude", columns="longitude", values="value")
    figure.colorbar(axes.pcolormesh(image.columns, image.index, image, **colours))
    axes.set(title=title, xlabel="Longitude", ylabel="Latitude", aspect="equal")
figure.savefig("relief.png", dpi=100)
