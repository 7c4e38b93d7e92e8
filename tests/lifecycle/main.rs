//! Servers' life cycle, through the real binary: the admin API, the commands over it and served files.

mod api;
mod commands;
mod common;
mod durability;
mod edits;
mod installs;
mod manual;
mod registry;
mod reload;
mod remotes;
mod secrets;
mod supervision;
