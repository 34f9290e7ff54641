"""Audits and arbitrations."""
