"""Type I error rates and power of the hypothesis tests, estimated by Monte Carlo simulation."""
