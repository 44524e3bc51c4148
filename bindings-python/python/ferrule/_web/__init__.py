"""A server inside a web application."""
