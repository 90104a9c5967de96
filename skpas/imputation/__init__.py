"""Multiple imputation of missing predictors, and the pooling of fits by Rubin's rules."""
