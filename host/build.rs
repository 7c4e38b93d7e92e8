//! Lists the files that the binary embeds: the default plugins, the web panel, and the templates of
//! new plugins.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    write_list("bundled", |_, content| content)?;
    let named = |name: &str, content| format!("({name:?}, {content})");
    write_list("panel", named)?;
    write_list("templates", named)
}

/// Writes `FOLDER.rs`: a slice with the item that `item` makes of each file's name and content.
fn write_list(folder: &str, item: fn(&str, String) -> String) -> io::Result<()> {
    println!("cargo::rerun-if-changed={folder}");
    let mut items = Vec::new();
    let mut pending = vec![Path::new(folder).to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                pending.push(entry?.path());
            }
        } else {
            let path = format!("/{}", path.display());
            let content =
                format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))");
            items.push(item(&path[folder.len() + 2..], content));
        }
    }
    items.sort();
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out_dir).join(format!("{folder}.rs")), format!("&[{}]", items.join(",")))
}
