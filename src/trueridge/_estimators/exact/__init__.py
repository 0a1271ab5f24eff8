"""The estimators that hold one certified model of a given or tuned kernel."""
