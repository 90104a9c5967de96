"""Model specification, fitting, fit results and prediction."""
