"""Runs a server's handlers on threads and a loop, from its start to its stop."""
