"""What all layers use: logging, JSON, and recognising other libraries' classes."""
