"""`Server`, and what turns functions into its handlers."""
