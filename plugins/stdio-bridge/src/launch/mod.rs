//! How a command is installed and started.
