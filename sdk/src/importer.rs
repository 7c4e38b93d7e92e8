//! Importers turn the text of a config into server definitions.
//!
//! This one reads lines of `NAME COMMAND ARGUMENT…`:
//!
//! ```
//! use mcpbay_sdk::importer::{Confidence, Definition, Importer, Report};
//!
//! struct Commands;
//!
//! impl Importer for Commands {
//!     fn recognize(_: String) -> Confidence {
//!         Confidence::Maybe
//!     }
//!
//!     fn read(text: String) -> Result<Report, String> {
//!         let mut report = Report::default();
//!         for line in text.lines() {
//!             match line.split_once(' ') {
//!                 Some((name, argv)) => report.add(Definition::command(name, argv.split(' '))),
//!                 None => report.problem(line, "it has no command; put one after its name"),
//!             }
//!         }
//!         Ok(report)
//!     }
//! }
//!
//! mcpbay_sdk::export_importer!(Commands);
//!
//! let report = Commands::read("time uvx mcp-server-time".into()).unwrap();
//! assert_eq!(report.servers, [Definition::command("time", ["uvx", "mcp-server-time"])]);
//! ```

use serde_json::{Map, Value};

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "importer",
        with: {
            "mcpbay:plugin/host@0.1.0": crate::host::bindings::mcpbay::plugin::host,
            "mcpbay:plugin/http@0.1.0": crate::host::bindings::mcpbay::plugin::http,
        },
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_importer_world",
    });
}

pub use bindings::exports::mcpbay::plugin::config_format::{
    Confidence, Guest as Importer, Note, Report,
};
pub use bindings::mcpbay::plugin::server::{Command, Definition, Image, Remote, Target};

impl Definition {
    /// A server that already runs at `url`.
    pub fn remote(name: impl Into<String>, url: impl Into<String>) -> Self {
        let remote = Remote { url: url.into(), transport: None, headers: Vec::new() };
        Self::new(name, Target::Remote(remote))
    }

    /// A program that speaks MCP on its standard streams, and its arguments.
    pub fn command(name: impl Into<String>, argv: impl IntoIterator<Item: Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self::new(name, Target::Command(Command { argv, env: Vec::new(), cwd: None }))
    }

    /// A container image, run with its own command.
    pub fn image(name: impl Into<String>, image: impl Into<String>) -> Self {
        let image =
            Image { image: image.into(), argv: Vec::new(), entrypoint: None, env: Vec::new() };
        Self::new(name, Target::Image(image))
    }

    /// An enabled server with no settings.
    pub fn new(name: impl Into<String>, target: Target) -> Self {
        Self { name: name.into(), enabled: true, target, settings: "{}".into() }
    }

    /// Adds a variable to the environment of a command or an image.
    ///
    /// # Panics
    ///
    /// If the server is remote.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match &mut self.target {
            Target::Command(Command { env, .. }) | Target::Image(Image { env, .. }) => {
                env.push((name.into(), value.into()));
            }
            Target::Remote(_) => panic!("a remote server has no environment"),
        }
        self
    }

    /// Adds a header to every request to a remote server.
    ///
    /// # Panics
    ///
    /// If the server is a command or an image.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let Target::Remote(remote) = &mut self.target else {
            panic!("only a remote server has headers")
        };
        remote.headers.push((name.into(), value.into()));
        self
    }

    /// Sets one of the host's per-server settings.
    ///
    /// ```
    /// # use mcpbay_sdk::importer::Definition;
    /// let server = Definition::image("db", "example/db:1").setting("sharing", "key");
    /// assert_eq!(server.setting("maxConcurrency", 1).settings, r#"{"sharing":"key","maxConcurrency":1}"#);
    /// ```
    ///
    /// # Panics
    ///
    /// If `settings` was set by hand to something other than a JSON object.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let mut settings: Map<String, Value> =
            serde_json::from_str(&self.settings).expect("`settings` is a JSON object");
        settings.insert(key.into(), value.into());
        self.settings = Value::Object(settings).to_string();
        self
    }
}

impl Report {
    /// Adds an entry that could be read.
    pub fn add(&mut self, server: Definition) {
        self.servers.push(server);
    }

    /// Says why an entry could not be read. The message must not quote a secret.
    pub fn problem(&mut self, server: impl Into<String>, message: impl Into<String>) {
        self.problems.push(Note { server: Some(server.into()), message: message.into() });
    }

    /// Says what was dropped or guessed in an entry. The message must not quote a secret.
    pub fn warning(&mut self, server: impl Into<String>, message: impl Into<String>) {
        self.warnings.push(Note { server: Some(server.into()), message: message.into() });
    }
}

impl Default for Report {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl FromIterator<Definition> for Report {
    fn from_iter<I: IntoIterator<Item = Definition>>(servers: I) -> Self {
        Self { servers: Vec::from_iter(servers), problems: Vec::new(), warnings: Vec::new() }
    }
}

/// Makes a type that implements [`Importer`] this crate's plugin.
///
/// Members of the [manifest](crate#the-manifest) may follow the type.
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
        const _: fn(String) -> std::result::Result<$crate::importer::Report, String> =
            <$importer as $crate::importer::Importer>::read;
    };
}
