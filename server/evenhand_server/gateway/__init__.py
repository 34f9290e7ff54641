"""The gRPC gateway. It holds no state, so any number can share a Redis."""
