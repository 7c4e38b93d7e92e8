//! Command lines. `shlex` makes the words; this module finds what it does not know of: where a
//! command ends, where a shell would expand a variable, and Windows paths.

use crate::references::{self, is_name, name_length};

pub(crate) const SEVERAL_COMMANDS: &str =
    "it runs several commands; keep one, or run them through `sh -c`";
const MAX_WORDS: usize = 10_000;
const MAX_CHAINED: usize = 32;

/// One command of a script.
#[derive(Default)]
pub struct Line {
    pub number: usize,
    source: String,
    /// It holds a pipe, a redirection or a command substitution.
    needs_shell: bool,
}

impl Line {
    pub fn words(&self) -> Result<Vec<String>, String> {
        if self.needs_shell {
            return Err("the command line needs a shell for its `|`, `<`, `>`, `&` or `$(…)`; \
                        replace those, or run it through `sh -c`"
                .into());
        }
        let mut lexer = shlex::Shlex::new(&self.source);
        let words: Vec<_> = lexer.by_ref().take(MAX_WORDS + 1).collect();
        if words.len() > MAX_WORDS {
            Err(format!("the command line has over {MAX_WORDS} words; shorten it"))
        } else if lexer.had_error {
            Err("a quote in the command line is never closed; close it".into())
        } else {
            Ok(words)
        }
    }

    /// The words before any broken quote, for telling what kind of command this is.
    pub fn leading_words(&self) -> impl Iterator<Item = String> {
        shlex::Shlex::new(&self.source)
    }
}

/// Splits a script as typed at a prompt into commands. `$NAME` becomes a reference.
pub fn script(text: &str) -> impl Iterator<Item = Line> {
    commands(text, true)
}

/// Splits a string of a config into its commands' words. No shell was meant to read it.
pub(crate) fn chain(text: &str) -> Result<Vec<Vec<String>>, String> {
    let lines: Vec<_> = commands(text, false).take(MAX_CHAINED + 1).collect();
    if lines.len() > MAX_CHAINED {
        return Err(SEVERAL_COMMANDS.into());
    }
    lines.iter().map(Line::words).collect()
}

/// Splits a string of a config that holds one command, or its arguments.
pub(crate) fn split(text: &str) -> Result<Vec<String>, String> {
    let mut commands = chain(text)?;
    if commands.len() > 1 {
        return Err(SEVERAL_COMMANDS.into());
    }
    Ok(commands.pop().unwrap_or_default())
}

/// Splits `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// A program's name without its folder, its case and Windows' extensions.
pub fn program_name(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    let stem = [".exe", ".cmd", ".bat"].iter().find_map(|extension| file.strip_suffix(extension));
    stem.unwrap_or(&file).to_owned()
}

fn commands(text: &str, is_script: bool) -> impl Iterator<Item = Line> {
    let mut scanner = Scanner { rest: text, line_number: 1, is_script };
    std::iter::from_fn(move || (!scanner.rest.is_empty()).then(|| scanner.command()))
        .filter(|line| !line.source.trim().is_empty())
}

struct Scanner<'a> {
    rest: &'a str,
    line_number: usize,
    is_script: bool,
}

impl Scanner<'_> {
    fn command(&mut self) -> Line {
        let mut line = Line { number: self.line_number, ..Line::default() };
        let mut quote = None;
        while let Some(character) = self.next() {
            let starts_word = line.source.is_empty() || line.source.ends_with(' ');
            match (quote, character) {
                (_, '\r') => {}
                (Some(open), _) if character == open => {
                    quote = None;
                    line.source.push(character);
                }
                (Some('\''), _) => line.source.push(character),
                // The line continuations of sh, PowerShell and cmd.
                (_, '\\') | (None, '`' | '^') if self.skip_line_end() => {}
                (_, '\\') => self.backslash(starts_word, &mut line.source),
                (_, '$') => self.dollar(quote.is_some(), &mut line),
                (None, '"' | '\'') => {
                    quote = Some(character);
                    line.source.push(character);
                }
                (None, '\n') if self.is_script => break,
                (None, ';') if self.is_script && self.at_word_end() => break,
                (None, '&') if self.skip("&") => break,
                (None, '#') if starts_word && self.is_script => {
                    self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
                }
                (None, '#') => line.source.push_str("\\#"),
                (None, _) if character.is_whitespace() => line.source.push(' '),
                // `<YOUR_KEY>` is a placeholder, and `?a=1&b=2` part of a URL.
                (None, '|' | '&' | '<') if starts_word && self.at_word_end() => {
                    line.needs_shell = true;
                    line.source.push(character);
                }
                _ => {
                    line.needs_shell |= quote.is_none()
                        && character == '>'
                        && (starts_word || line.source.ends_with(" 2"));
                    line.needs_shell |= character == '`' && self.is_script;
                    line.source.push(character);
                }
            }
        }
        line
    }

    /// A backslash escapes only what a shell treats specially, so `C:\Users\sam` stays whole.
    fn backslash(&mut self, starts_word: bool, source: &mut String) {
        let is_network_path = starts_word && self.rest.starts_with('\\');
        if !is_network_path && self.rest.starts_with(|next| " \"'\\$`&;|#()<>!*?".contains(next)) {
            source.push('\\');
            source.extend(self.next());
        } else {
            source.push_str("\\\\");
        }
    }

    fn dollar(&mut self, is_quoted: bool, line: &mut Line) {
        // A reference may hold spaces, as `${{ secrets.KEY }}` and `${DIR:-My Files}` do.
        let inside = self.rest.bytes().take_while(|byte| !b"}$\n'\"\\".contains(byte)).count();
        if self.rest.starts_with('{') && self.rest[inside..].starts_with('}') {
            let (reference, rest) = self.rest.split_at(inside);
            let space = if is_quoted { " " } else { "\\ " };
            line.source.extend(["$", &reference.replace(' ', space)]);
            self.rest = rest;
            return;
        }
        if !self.is_script {
            return line.source.push('$');
        }
        if self.skip("(pwd)") {
            return line.source.push_str(&references::to("PWD"));
        }
        line.needs_shell |= self.rest.starts_with('(');
        self.skip("env:");
        match self.rest.split_at(name_length(self.rest)) {
            (name, rest) if is_name(name) => {
                line.source.push_str(&references::to(name));
                self.rest = rest;
            }
            _ => line.source.push('$'),
        }
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        self.line_number += usize::from(character == '\n');
        Some(character)
    }

    fn at_word_end(&self) -> bool {
        self.rest.chars().next().is_none_or(|next| next.is_whitespace() || next == '|')
    }

    fn skip(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn skip_line_end(&mut self) -> bool {
        let next_line = self.rest.trim_start_matches([' ', '\t', '\r']).strip_prefix('\n');
        self.line_number += usize::from(next_line.is_some());
        next_line.inspect(|rest| self.rest = rest).is_some()
    }
}
