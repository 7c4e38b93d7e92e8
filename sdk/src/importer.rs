//! Importers turn the text of a config into server definitions.

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "importer",
        with: { "mcpbay:plugin/host@0.1.0": crate::host::bindings::mcpbay::plugin::host },
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_importer_world",
    });
}

pub use bindings::exports::mcpbay::plugin::config_format::{
    Confidence, Guest as Importer, Note, Report,
};
pub use bindings::mcpbay::plugin::server::{Command, Definition, Image, Remote, Target};

/// Makes a type that implements [`Importer`] this crate's plugin.
#[macro_export]
macro_rules! export_importer {
    ($importer:ident $(, $key:literal : $value:tt)* $(,)?) => {
        $crate::embed_manifest!("importer" $(, $key: $value)*);
        #[cfg(target_family = "wasm")]
        $crate::importer::bindings::export_importer_world!(
            $importer with_types_in $crate::importer::bindings
        );
        // Native builds, for unit tests, export nothing; this keeps the code in use.
        #[cfg(not(target_family = "wasm"))]
        const _: fn(String) -> Result<$crate::importer::Report, String> =
            <$importer as $crate::importer::Importer>::read;
    };
}
