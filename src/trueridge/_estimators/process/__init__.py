"""The estimator that takes the place of scikit-learn's Gaussian process."""
