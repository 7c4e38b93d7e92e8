//! The aggregate endpoint and tool policy.
