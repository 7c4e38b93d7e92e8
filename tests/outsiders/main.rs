//! Plugins from outside, and the tools to write them.

mod faults;
