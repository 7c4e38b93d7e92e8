//! A key-value space that is the plugin's own, and outlasts its instances and versions.
//!
//! Every function fails unless the manifest has `"storage": true` and the operator has granted it.
//!
//! ```
//! use mcpbay_sdk::storage;
//!
//! storage::set("cursor", "page-2")?;
//! assert_eq!(storage::get("cursor")?, Some(b"page-2".to_vec()));
//! storage::delete("cursor")?;
//! assert!(storage::keys()?.is_empty());
//! # Ok::<(), mcpbay_sdk::host::Failure>(())
//! ```

use crate::host::Failure;
use crate::imports;

/// Returns the value of `key`, if it has one.
pub fn get(key: &str) -> Result<Option<Vec<u8>>, Failure> {
    imports::storage_get(key)
}

/// Stores a value. Fails past 256 bytes a key, 64 KiB a value, 1,024 keys or 1 MiB in all.
pub fn set(key: &str, value: impl AsRef<[u8]>) -> Result<(), Failure> {
    imports::storage_set(key, value.as_ref())
}

/// Removes `key`, if it is there.
pub fn delete(key: &str) -> Result<(), Failure> {
    imports::storage_delete(key)
}

/// Lists the keys.
pub fn keys() -> Result<Vec<String>, Failure> {
    imports::storage_keys()
}
