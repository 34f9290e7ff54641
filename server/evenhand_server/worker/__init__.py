"""A worker takes one job at a time, solves it and publishes the result."""
