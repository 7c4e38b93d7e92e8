//! Lists the default plugins in `bundled/` for the binary to embed.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=bundled");
    let mut files = Vec::new();
    for entry in fs::read_dir("bundled")? {
        let path = format!("/bundled/{}", entry?.file_name().display());
        files.push(format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))"));
    }
    files.sort();
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out_dir).join("bundled.rs"), format!("&[{}]", files.join(",")))
}
