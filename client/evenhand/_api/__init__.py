"""The values that a program holds: votes, tasks, results and decisions."""
