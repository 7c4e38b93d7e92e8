//! A vendor's way from an empty folder, outside this checkout, to a plugin that a real host runs.

mod bad_input;
mod foreign;
mod host_calls;
mod journeys;
mod project;
mod samples;
