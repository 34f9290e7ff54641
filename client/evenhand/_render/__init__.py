"""Turns results' messages into tables, charts and pages, for the command and the service."""
