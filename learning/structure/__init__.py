"""The posterior over graphs by MCMC, and answers averaged over graphs."""
