"""The RPCs on boards, and their refits."""
