"""The gateway's metrics port. Boards' series are rendered ahead of time, off the event loop."""
