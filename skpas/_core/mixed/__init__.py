"""Marginal likelihoods of models with random effects."""
