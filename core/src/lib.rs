//! The core of Ferrule, a Model Context Protocol server library.
