//! Which servers and tools a caller may use, and by which names. The broker enforces it.

mod difference;
mod fingerprint;
mod pattern;
mod pins;
mod rules;
mod scope;

pub use difference::Difference;
pub use fingerprint::Fingerprint;
pub use pattern::{Pattern, fold};
pub use pins::{HeldTool, Pins};
pub use rules::{Rules, ToolPolicy};
pub use scope::Scope;
