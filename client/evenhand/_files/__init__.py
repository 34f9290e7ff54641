"""Readers and writers. They deal in columns and messages, and know none of the SDK's classes."""
