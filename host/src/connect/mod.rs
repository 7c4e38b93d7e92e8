//! A stdio server that stands for a remote one.
