//! Server definitions and their life cycle.
