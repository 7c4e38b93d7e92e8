//! `cmd /c` and `wsl`, which clients on Windows need and this host does not.

use crate::draft::Draft;
use crate::references::{self, is_name};

pub fn inside_cmd(argv: &[String]) -> Option<Vec<String>> {
    let mut switches = argv[1..].iter().take_while(|word| word.starts_with('/'));
    let run = switches.position(|word| ["/c", "/k", "//c"].contains(&&*word.to_lowercase()))?;
    Some(argv[run + 2..].iter().map(|word| percent_variables(word)).collect())
}

/// `cmd` would have expanded `%NAME%`. In a URL, `%C3%A9` is something else.
fn percent_variables(word: &str) -> String {
    let mut result = String::new();
    let mut rest = word;
    while let Some((before, after)) = rest.split_once('%') {
        result.push_str(before);
        rest = match after.split_once('%') {
            Some((name, tail)) if is_name(name) && name.len() > 2 && !before.contains("://") => {
                result.push_str(&references::to(name));
                tail
            }
            _ if before.contains("://") => {
                result.push('%');
                result.push_str(after);
                ""
            }
            _ => {
                result.push('%');
                after
            }
        };
    }
    result + rest
}

pub fn inside_wsl(argv: &[String], draft: &mut Draft) -> Option<Vec<String>> {
    let (mut rest, mut cwd) = (&argv[1..], None);
    loop {
        rest = match rest.first()?.as_str() {
            "-d" | "--distribution" | "-u" | "--user" | "--shell-type" => rest.get(2..)?,
            "--cd" => {
                cwd = rest.get(1).cloned();
                rest.get(2..)?
            }
            "~" | "-e" | "--exec" | "--" => &rest[1..],
            other if other.starts_with('-') => return None,
            _ => break,
        };
    }
    draft.cwd = cwd.or(draft.cwd.take());
    draft.warn("`wsl` is dropped: the command runs on this host's own system");
    Some(rest.to_vec())
}
