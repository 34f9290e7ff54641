"""The kinds of task, their options, and the checks and defaults that follow from those."""
