//! Nothing acknowledged is lost.

mod backups;
mod disks;
mod kills;
mod releases;
mod restarts;
mod teams;

#[allow(dead_code)]
#[path = "../lifecycle/common.rs"]
mod common;
#[allow(dead_code)]
#[path = "../oauth/common.rs"]
mod oauth;
#[allow(dead_code)]
#[path = "../oauth/provider.rs"]
mod provider;
#[allow(dead_code)]
#[path = "../lifecycle/registry.rs"]
mod registry;
