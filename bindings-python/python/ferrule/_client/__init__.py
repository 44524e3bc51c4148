"""`Client`, over the core's client."""
