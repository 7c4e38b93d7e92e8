//! Calls into auth plugins.

use wasmtime::component::Linker;

use super::sandbox::State;

/// What the imports of the auth world need while a call runs.
#[derive(Default)]
pub struct Imports {}

pub(super) fn link(_linker: &mut Linker<State>) -> wasmtime::Result<()> {
    Ok(())
}
