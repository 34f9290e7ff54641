"""Cross-checks: other fair ways to read the same votes. A gate's pass must hold in each."""
