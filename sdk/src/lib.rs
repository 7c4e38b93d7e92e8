//! Write WebAssembly plugins for mcpbay.
