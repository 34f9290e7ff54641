"""Who judges: one judge's settings, and the families of a panel."""
