//! Text in Prometheus's exposition format.

use std::fmt::{Display, Write};

#[derive(Default)]
pub struct Page {
    pub text: String,
    family: &'static str,
}

impl Page {
    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP mcpbay_{name} {help}\n# TYPE mcpbay_{name} {kind}");
    }

    pub fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text)));
        let labels = Vec::from_iter(labels).join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(self.text, "mcpbay_{}{suffix}{labels} {value}", self.family);
    }
}
