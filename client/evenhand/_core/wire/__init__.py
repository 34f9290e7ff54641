"""What the protos cannot state: chunks of columns, versions, names of states, and JSON."""
