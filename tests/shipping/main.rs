//! mcpbay away from its checkout: installed, in a container, as a service and behind a proxy.

#[allow(dead_code, reason = "the Docker suite uses the rest")]
#[path = "../docker/bed/mod.rs"]
mod bed;
mod common;

mod completions;
mod container;
mod doctor;
mod installs;
mod logs;
mod migrating;
mod nginx;
mod systemd;
