"""Messages and stubs generated from protos/evenhand/v1."""
