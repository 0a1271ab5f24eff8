"""Predict the prices of diamonds from a raw table, with an interval for each."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trueridge import AutoKernelRidge

diamonds = pd.read_csv(Path(__file__).with_name("diamonds.csv.gz")).sample(frac=1, random_state=0)
price = diamonds.pop("price").to_numpy()
train = slice(0, 5000)
test = slice(5000, 7000)

# Prices err by a percentage rather than by a sum, so the model is of their logarithm.
model = AutoKernelRidge().fit(diamonds[train], np.log(price[train]))
predicted = np.exp(model.predict(diamonds[test]))
lower, upper = np.exp(model.predict_interval(diamonds[test], coverage=0.9))

actual = price[test]
typical_error = np.median(np.abs(predicted / actual - 1))
inside = (lower <= actual) & (actual <= upper)
importance = pd.Series(model.feature_importances_, diamonds.columns)
print(f"The median error is {typical_error:.1%}, and {inside.mean():.0%} of the intervals hold.")
print(f"The size explains {importance[['carat', 'x', 'y', 'z']].sum():.0%} of the predictions.")
print(f"The fit is {model.certificate_.status}.")

shown = np.argsort(predicted[:80])
place = np.arange(80)
figure = Figure((8, 3.6), layout="constrained")
axes = figure.subplots()
axes.vlines(place, lower[shown], upper[shown], color="#9dbddb", linewidth=4, label="90% interval")
axes.plot(place, actual[shown], ".", color="#17406b", label="Actual price")
axes.set(xlabel="80 unseen diamonds, in order of predicted price", xticks=[], ylabel="US dollars")
axes.legend(frameon=False)
figure.savefig("prices.png", dpi=100)
