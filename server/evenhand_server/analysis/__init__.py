"""From a task message and columns, through tensors, to a result message."""
