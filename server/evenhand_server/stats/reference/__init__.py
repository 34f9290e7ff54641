"""Plain gradient descent, as a fixed point of comparison."""
