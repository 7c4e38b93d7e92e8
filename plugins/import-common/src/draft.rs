//! A server on its way to being a definition.

use std::collections::BTreeMap;

use crate::Map;

pub type Pairs = BTreeMap<String, String>;

/// All but the target, which is known once the wrappers are off.
#[derive(Default)]
pub struct Draft {
    pub disabled: bool,
    pub env: Pairs,
    pub cwd: Option<String>,
    /// For the host to check. Of two members with one name, the later wins.
    pub settings: Map,
    pub warnings: Vec<String>,
}

impl Draft {
    const MAX_WARNINGS: usize = 100;

    pub fn warn(&mut self, message: impl Into<String>) {
        let message = message.into();
        if self.warnings.len() < Self::MAX_WARNINGS && !self.warnings.contains(&message) {
            self.warnings.push(message);
        }
    }

    /// Sets what a wrapper's flags imply, unless the entry has that setting itself.
    pub fn imply(&mut self, key: &str, value: impl Into<crate::Node>) {
        self.settings.0.insert(0, (key.to_owned(), value.into()));
    }

    /// Reports what is left of `env` and `cwd` when the target turns out to have no use for them.
    pub fn drop_surroundings(&mut self, reason: &str) {
        for name in std::mem::take(&mut self.env).into_keys() {
            self.warn(format!("the variable `{name}` is dropped: {reason}"));
        }
        if self.cwd.take().is_some() {
            self.warn("`cwd` is dropped: it applies only to a command");
        }
    }
}

/// Splits `Name: value` as given on a command line.
pub fn header(line: &str) -> Result<(String, String), String> {
    let (name, value) = line.split_once(':').ok_or("a header must be written `Name: value`")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
