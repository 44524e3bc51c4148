//! The private extension module behind the `ferrule` Python package.
