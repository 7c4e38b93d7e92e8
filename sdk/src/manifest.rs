/// Embeds the plugin's manifest, which the host reads without running any code, and starts its log.
///
/// The name, version and description come from `Cargo.toml`; further members are JSON.
#[doc(hidden)]
#[macro_export]
macro_rules! embed_manifest {
    ($kind:literal $(, $key:literal : $value:tt)*) => {
        const _: () = {
            const TEXT: &str = concat!(
                "{\"name\":\"", env!("CARGO_PKG_NAME"),
                "\",\"version\":\"", env!("CARGO_PKG_VERSION"),
                "\",\"kind\":\"", $kind, "\"",
                $(",\"", $key, "\":", stringify!($value),)*
                // The description is free text, so it follows the JSON unescaped.
                "}\n", env!("CARGO_PKG_DESCRIPTION"),
            );
            #[cfg_attr(target_family = "wasm", unsafe(link_section = "mcpbay-manifest"), used)]
            #[allow(dead_code)]
            static MANIFEST: [u8; TEXT.len()] = *TEXT.as_bytes().first_chunk().unwrap();

            // A constructor, so that the exports themselves pay nothing for it.
            #[cfg(target_family = "wasm")]
            #[unsafe(link_section = ".init_array")]
            #[used]
            static START: extern "C" fn() = $crate::logging::start;
        };
    };
}
