"""From a fit to a decision on a release."""
