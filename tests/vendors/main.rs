//! Writing a plugin with the commands for it.
