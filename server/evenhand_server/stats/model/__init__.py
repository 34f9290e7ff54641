"""The votes as a design matrix, sums over it, and what it can identify."""
