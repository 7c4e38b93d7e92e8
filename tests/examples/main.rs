//! The example plugins and filters, through the real binary.
