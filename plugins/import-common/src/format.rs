//! What an importer implements, and the Markdown that may surround its text.

use mcpbay_sdk::importer::{Confidence, Report};

use crate::Findings;

/// Keeps a parsed text well within a plugin's memory.
const MAX_SEPARATORS: usize = 400_000;
const NO_BREAK_SPACE: char = '\u{a0}';

pub trait Format {
    /// Judges by a glance; it does not parse.
    fn recognize(text: &str) -> Confidence;

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal>;
}

/// Makes a type that implements [`Format`] this crate's plugin.
#[macro_export]
macro_rules! export_format {
    ($format:ident) => {
        impl mcpbay_sdk::importer::Importer for $format {
            fn recognize(text: String) -> mcpbay_sdk::importer::Confidence {
                $crate::recognize::<Self>(&text)
            }

            fn read(text: String) -> Result<mcpbay_sdk::importer::Report, String> {
                $crate::read::<Self>(&text)
            }
        }

        mcpbay_sdk::export_importer!($format);
    };
}

/// A fault in a text's syntax.
pub struct Refusal {
    pub language: &'static str,
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

impl Refusal {
    pub fn syntax_at(language: &'static str, text: &str, offset: usize, cause: String) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&each| each != '\n').count() + 1;
        let cause = if after.starts_with(['“', '”', '„', '‘', '’']) {
            "a curly quote stands where a straight one belongs".to_owned()
        } else {
            cause
        };
        Self { language, line, column, cause }
    }

    pub fn describe(self, lines_above: usize) -> String {
        let Self { language, line, column, cause } = self;
        let line = line + lines_above;
        format!("invalid {language} at line {line}, column {column}: {cause}; correct it")
    }
}

pub fn recognize<F: Format>(text: &str) -> Confidence {
    let text = &*tidy(text);
    if !has_fence(text) {
        return F::recognize(text);
    }
    // A page may show one server in several formats, or be YAML that quotes some code.
    let mut texts = code_blocks(text).map(|block| block.text).chain([text]);
    if texts.any(|text| F::recognize(text) != Confidence::No) {
        Confidence::Maybe
    } else {
        Confidence::No
    }
}

pub fn read<F: Format>(text: &str) -> Result<Report, String> {
    let text = &*tidy(text);
    read_tidy::<F>(text).map_err(|refusal| {
        match text.lines().position(|line| line.contains(NO_BREAK_SPACE)) {
            Some(index) => format!("{refusal}; note the no-break space on line {}", index + 1),
            None => refusal,
        }
    })
}

/// Evens out line ends, and the no-break spaces that web pages indent with.
fn tidy(text: &str) -> String {
    let mut is_indentation = true;
    let tidy_character = |character| {
        let character = match character {
            '\r' => '\n',
            NO_BREAK_SPACE if is_indentation => ' ',
            other => other,
        };
        is_indentation = character == '\n' || is_indentation && character == ' ';
        character
    };
    text.replace("\r\n", "\n").chars().map(tidy_character).collect()
}

fn read_tidy<F: Format>(text: &str) -> Result<Report, String> {
    let separators = text.bytes().filter(|byte| b",.[{=\n".contains(byte)).count();
    if separators > MAX_SEPARATORS {
        return Err(format!(
            "the text has over {MAX_SEPARATORS} separators and lines; import only its servers"
        ));
    }
    let mut findings = Findings::default();
    let whole = F::read(text, &mut findings).map_err(|refusal| refusal.describe(0));
    if (whole.is_err() || findings.entries() == 0) && has_fence(text) {
        return read_blocks::<F>(text);
    }
    whole?;
    findings.into_report()
}

/// Reads the blocks that are surely in the format, or else those that might be.
fn read_blocks<F: Format>(text: &str) -> Result<Report, String> {
    let mut findings = Findings::of_alternatives();
    let (mut refusals, mut blocks_read) = (Vec::new(), 0);
    for wanted in [Confidence::Yes, Confidence::Maybe] {
        for block in code_blocks(text).filter(|block| F::recognize(block.text) == wanted) {
            let entries_before = findings.entries();
            let outcome = F::read(block.text, &mut findings);
            refusals.extend(outcome.err().map(|refusal| refusal.describe(block.lines_above)));
            blocks_read += usize::from(findings.entries() > entries_before);
        }
        if findings.entries() > 0 || !refusals.is_empty() {
            break;
        }
    }
    if findings.entries() == 0 && !refusals.is_empty() {
        return Err(refusals.swap_remove(0));
    }
    let blocks = code_blocks(text).count();
    if blocks_read < blocks {
        let cause = refusals.first().map(|cause| format!(" ({cause})")).unwrap_or_default();
        findings.warn(
            None,
            format!(
                "{} of the {blocks} code blocks gave no server{cause}; \
                 paste one alone if it holds a server that you want",
                blocks - blocks_read
            ),
        );
    }
    findings.into_report()
}

pub fn has_fence(text: &str) -> bool {
    text.lines().any(is_fence)
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("```") || line.starts_with("~~~")
}

struct Block<'a> {
    text: &'a str,
    lines_above: usize,
}

fn code_blocks(text: &str) -> impl Iterator<Item = Block<'_>> {
    let lines = text.split_inclusive('\n').enumerate().scan(0, |end, (index, line)| {
        *end += line.len();
        Some((index, line, *end))
    });
    let mut fences = lines.filter(|(_, line, _)| is_fence(line));
    std::iter::from_fn(move || {
        let (index, _, start) = fences.next()?;
        let end = fences.next().map_or(text.len(), |(_, line, end)| end - line.len());
        Some(Block { text: &text[start..end], lines_above: index + 1 })
    })
}
