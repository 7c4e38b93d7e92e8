//! Filters see a tool call or its result, and pass, change or refuse it.
//!
//! This one keeps a server's `query` tool from returning more rows than its settings allow:
//!
//! ```
//! use mcpbay_sdk::filter::{Call, Filter, Setup, Verdict};
//! use serde_json::Value;
//!
//! #[derive(serde::Deserialize)]
//! struct RowLimit {
//!     rows: u64,
//! }
//!
//! impl Filter for RowLimit {
//!     fn open(setup: &Setup) -> Result<Self, String> {
//!         setup.settings()
//!     }
//!
//!     fn on_call(&mut self, call: &Call) -> Result<Verdict, String> {
//!         if call.tool != "query" {
//!             return Ok(Verdict::Pass);
//!         }
//!         let mut arguments: Value = call.arguments()?;
//!         let asked = arguments["limit"].as_u64().unwrap_or(self.rows);
//!         arguments["limit"] = asked.min(self.rows).into();
//!         Ok(Verdict::change(&arguments))
//!     }
//! }
//!
//! mcpbay_sdk::export_filter!(RowLimit);
//!
//! let call = Call::new("query", &serde_json::json!({"limit": 5000}));
//! assert_eq!(RowLimit { rows: 100 }.on_call(&call), Ok(Verdict::Change(r#"{"limit":100}"#.into())));
//! ```

use serde::de::DeserializeOwned;
use serde_json::Value;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "filter",
        with: { "mcpbay:plugin/host@0.1.0": crate::host::bindings::mcpbay::plugin::host },
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_filter_world",
    });
}

pub use bindings::exports::mcpbay::plugin::screening::{Call, Reply, Setup, Verdict};

/// One instance of a filter, for one team at one server. `wit/filter.wit` has the rules.
///
/// An error from `on_call` or `on_result` is the same as [`Verdict::Refuse`], so `?` fails safe.
#[allow(unused_variables)]
pub trait Filter: Sized + 'static {
    /// Makes the instance, or says what is wrong with the settings.
    fn open(setup: &Setup) -> Result<Self, String>;

    /// Sees a call before the server does.
    fn on_call(&mut self, call: &Call) -> Result<Verdict, String> {
        Ok(Verdict::Pass)
    }

    /// Sees a result or an error before the client does.
    fn on_result(&mut self, call: &Call, reply: &Reply) -> Result<Verdict, String> {
        Ok(Verdict::Pass)
    }
}

impl Setup {
    /// Reads the operator's settings.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, String> {
        crate::typed::read(&self.settings)
            .map_err(|error| format!("`settings` is not valid: {error}"))
    }
}

impl Call {
    /// A call for a unit test.
    pub fn new(tool: &str, arguments: &Value) -> Self {
        Self { caller: "test".into(), tool: tool.into(), arguments: arguments.to_string() }
    }

    /// Reads the arguments.
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, String> {
        crate::typed::read(&self.arguments)
            .map_err(|error| format!("the arguments are not valid: {error}"))
    }
}

impl Reply {
    /// A result for a unit test.
    pub fn new(result: &Value) -> Self {
        Self { is_error: false, body: result.to_string() }
    }

    /// Reads the body. The error does not quote it, since the client would see that.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.body)
            .map_err(|_| "the server's reply is not of the expected form".into())
    }
}

impl Verdict {
    /// Goes on with `object` in place of the arguments, or of the reply's body.
    pub fn change(object: &Value) -> Self {
        Self::Change(object.to_string())
    }
}

/// Makes a type that implements [`Filter`] this crate's plugin.
#[macro_export]
macro_rules! export_filter {
    ($filter:ty $(, $key:literal : $value:tt)* $(,)?) => {
        $crate::embed_manifest!("filter" $(, $key: $value)*);
        const _: () = {
            use $crate::filter::{Call, Filter, Reply, Setup, Verdict, bindings};

            std::thread_local! {
                static OPENED: std::cell::RefCell<Option<$filter>> =
                    const { std::cell::RefCell::new(None) };
            }

            fn ask(
                question: impl FnOnce(&mut $filter) -> std::result::Result<Verdict, String>,
            ) -> Verdict {
                OPENED.with_borrow_mut(|opened| {
                    let filter = opened.as_mut().expect("the host calls `open` first");
                    question(filter).unwrap_or_else(Verdict::Refuse)
                })
            }

            struct Exported;

            impl bindings::exports::mcpbay::plugin::screening::Guest for Exported {
                fn open(setup: Setup) -> std::result::Result<(), String> {
                    OPENED.set(Some(<$filter as Filter>::open(&setup)?));
                    Ok(())
                }

                fn on_call(call: Call) -> Verdict {
                    ask(|filter| filter.on_call(&call))
                }

                fn on_result(call: Call, reply: Reply) -> Verdict {
                    ask(|filter| filter.on_result(&call, &reply))
                }
            }

            #[cfg(target_family = "wasm")]
            bindings::export_filter_world!(Exported with_types_in bindings);
            // Native builds, for unit tests, export nothing; this keeps the code in use.
            #[cfg(not(target_family = "wasm"))]
            let _ = <Exported as bindings::exports::mcpbay::plugin::screening::Guest>::on_call;
        };
    };
}
