//! The default transport for command servers: how to launch one, and one message a line.

mod framing;
#[cfg(test)]
mod fuzz;
mod launch;
mod noise;

mcpbay_sdk::export_transport!(framing::Lines);
