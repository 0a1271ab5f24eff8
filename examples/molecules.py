"""Predict how greasy a molecule is from its fingerprint, with the Tanimoto kernel."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from trueridge import KernelRidgeCV, kernels

# A row counts how often each of 2,048 substructures occurs. The target is logD.
with np.load(Path(__file__).with_name("lipophilicity.npz")) as file:
    X, Z, y, actual = train_test_split(file["X"], file["y"], test_size=0.2, random_state=0)

model = KernelRidgeCV(kernel=kernels.Tanimoto()).fit(X, y)
predicted, std = model.predict(Z, return_std=True)

# The deviation is small for a molecule that resembles the training set.
familiar, novel = np.array_split(np.argsort(std), 2)
errors = [root_mean_squared_error(actual[half], predicted[half]) for half in (familiar, novel)]
print(f"The RMSE is {errors[0]:.2f} for the familiar half, and {errors[1]:.2f} for the novel half.")
print(f"Predicting the mean would give {actual.std():.2f}.")
print(f"The fit is {model.certificate_.status}.")

figure = Figure((6, 4.6), layout="constrained")
axes = figure.subplots()
axes.axline((0, 0), slope=1, color="0.7", zorder=0)
figure.colorbar(axes.scatter(predicted, actual, c=std, s=10), label="Standard deviation")
axes.set(xlabel="Predicted logD", ylabel="Measured logD")
figure.savefig("molecules.png", dpi=100)
