//! Asks transport plugins how to install and start a command.
