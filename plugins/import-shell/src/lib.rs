//! Reads what people type at a prompt.

mod add; // `claude mcp add` and its like.
mod bare; // A URL, or the command that starts a server.

use import_common::words::{self, Line, assignment};
use import_common::{Findings, Format, Refusal, has_fence};
use mcpbay_sdk::importer::Confidence;

const PROMPTS: [&str; 3] = ["$", "%", "❯"];

struct Shell;

impl Format for Shell {
    fn recognize(text: &str) -> Confidence {
        if has_fence(text) {
            return Confidence::No;
        }
        // Another format may quote a command, so only the way a text begins is sure.
        let mut commands = words::script(text).map(|line| command_of(&line));
        let Some(first) = commands.next() else { return Confidence::No };
        if add::is_one(&first) {
            return Confidence::Yes;
        }
        if first.first().is_some_and(|word| word.ends_with(':')) {
            return Confidence::No;
        }
        let mut commands = std::iter::once(first).chain(commands).take(1000);
        if commands.any(|words| add::is_one(&words) || bare::is_one(&words)) {
            Confidence::Maybe
        } else {
            Confidence::No
        }
    }

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal> {
        if has_fence(text) {
            return Ok(());
        }
        // Beside `mcp add`, other commands install or test something.
        let has_add = words::script(text).any(|line| add::is_one(&command_of(&line)));
        let mut surroundings = bare::Surroundings::default();
        for line in words::script(text) {
            let command = command_of(&line);
            let outcome = if add::is_one(&command) {
                words_of(&line).and_then(|words| add::read(&words[assignments(&words)..], findings))
            } else if !has_add && bare::is_one(&command) {
                words_of(&line).map(|words| findings.add(None, surroundings.entry(words)))
            } else {
                if has_add || !surroundings.take_in(words_of(&line).unwrap_or_default()) {
                    findings
                        .warn(None, format!("line {} is skipped: it adds no server", line.number));
                }
                Ok(())
            };
            if let Err(cause) = outcome {
                findings.refuse(None, format!("line {}: {cause}", line.number));
            }
        }
        Ok(())
    }
}

import_common::export_format!(Shell);

/// Enough of a line's words to tell what it runs.
fn command_of(line: &Line) -> Vec<String> {
    let is_lead_in = |word: &String| PROMPTS.contains(&word.as_str()) || assignment(word).is_some();
    line.leading_words().skip_while(is_lead_in).take(16).collect()
}

fn words_of(line: &Line) -> Result<Vec<String>, String> {
    let words = line.words()?.into_iter();
    Ok(words.skip_while(|word| PROMPTS.contains(&word.as_str())).collect())
}

fn assignments(words: &[String]) -> usize {
    words.iter().map_while(|word| assignment(word)).count()
}
