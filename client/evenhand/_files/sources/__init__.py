"""Opens a file, a DataFrame or a tool's log as a `Table`."""
