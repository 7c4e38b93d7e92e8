//! The default transport for command servers: how to launch one, and one message a line.

mod framing;
mod launch;
mod noise;

mcpbay_sdk::export_transport!(framing::Lines);
