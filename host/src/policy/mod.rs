//! Which servers and tools a caller may use, and by which names. The broker enforces it.

mod pattern;
mod rules;
mod scope;

pub use pattern::{Pattern, fold};
pub use rules::{Rules, ToolPolicy};
pub use scope::Scope;
