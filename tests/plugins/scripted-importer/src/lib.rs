//! Reads lines of `NAME -> URL`. A text that holds a word such as `trap-in-read` makes it fail so.

use std::hint::black_box;

use mcpbay_sdk::host::{Level, log};
use mcpbay_sdk::importer::{Confidence, Definition, Importer, Remote, Report, Target};

struct Scripted;

impl Importer for Scripted {
    fn recognize(text: String) -> Confidence {
        obey(&text, "recognize");
        if text.contains(" -> ") || text.contains("-in-read") {
            Confidence::Yes
        } else {
            Confidence::No
        }
    }

    fn read(text: String) -> Result<Report, String> {
        obey(&text, "read");
        let server = |line: &str| {
            let (name, url) = line.split_once(" -> ").ok_or("a line has no arrow")?;
            let target =
                Target::Remote(Remote { url: url.into(), transport: None, headers: Vec::new() });
            Ok(Definition { name: name.into(), enabled: true, target, settings: "{}".into() })
        };
        let servers = text.lines().map(server).collect::<Result<_, String>>()?;
        Ok(Report { servers, problems: Vec::new(), warnings: Vec::new() })
    }
}

fn obey(text: &str, call: &str) {
    log(Level::Warn, "saw the text");
    let is_told = |fault| text.contains(&format!("{fault}-in-{call}"));
    assert!(!is_told("trap"));
    if is_told("loop") {
        loop {
            black_box(());
        }
    }
    if is_told("hoard") {
        loop {
            black_box(Vec::<u8>::with_capacity(16 << 20).leak());
        }
    }
}

mcpbay_sdk::export_importer!(Scripted, "recognize": true);
