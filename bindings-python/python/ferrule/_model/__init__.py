"""The values that handlers and clients exchange: content, results, questions and auth settings."""
