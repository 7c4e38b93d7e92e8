//! The aggregate endpoint, tool policy, pinning and search mode, through the real binary.

mod callers;
mod calls;
mod common;
mod keys;
mod lists;
mod pinning;
mod policy;
mod real_servers;
mod resources;
mod search;
mod tasks;
