"""The gateway, workers and solver behind `evenhand`. Only `stats.length_debiased_fit` is public."""
