"""The gRPC clients."""
