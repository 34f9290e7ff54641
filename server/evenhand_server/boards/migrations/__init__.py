"""Alembic's scripts. One that is released is never changed."""
