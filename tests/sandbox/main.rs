//! The confined process runtime.
