//! Importing other programs' configurations.
