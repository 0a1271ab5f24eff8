"""The planner and the solvers. They only propose coefficients, so no bound depends on them."""
