"""Treatment effects, standardised over the sample's own covariates."""
