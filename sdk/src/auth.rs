//! Auth providers.
