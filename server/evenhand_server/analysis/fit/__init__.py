"""From a `FitTask` to its leaderboards. `runner.py` is the way in."""
