//! Describes the image that runs a command.

use mcpbay_sdk::launch::{Build, Request};

use super::Package;

pub fn write(_: &Request, _: Option<Package>) -> Result<Build, String> {
    Err("this build of stdio-bridge writes no Dockerfile; set `\"runtime\": \"process\"`".into())
}
