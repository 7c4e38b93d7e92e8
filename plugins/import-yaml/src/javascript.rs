//! Values tagged `!!js`. Those that only read the environment become references; none is run.

use import_common::{Map, Node, references};

const UNREAD: &str = "!!js";

pub fn node(source: &str) -> Node {
    match text(source.trim()) {
        Some(text) => Node::Text(text),
        None => Map(vec![(UNREAD.to_owned(), Node::Bool(true))]).into(),
    }
}

/// Whether some expression in `node` could not be read.
pub fn is_in(node: &Node) -> bool {
    node.items().iter().any(is_in)
        || node.members().iter().any(|(key, value)| key == UNREAD || is_in(value))
}

fn text(source: &str) -> Option<String> {
    let Some(template) = between('`', source) else {
        return source.split('+').map(|term| term_text(term.trim())).collect();
    };
    let mut is_readable = true;
    let text = references::replace(template, "${", "}", |inside| {
        let term = term_text(inside.trim());
        is_readable &= term.is_some();
        term
    });
    is_readable.then_some(text)
}

fn term_text(source: &str) -> Option<String> {
    match source.split_once("??").or_else(|| source.split_once("||")) {
        Some((first, default)) => {
            Some(references::with_default(variable(first.trim())?, string(default.trim())?))
        }
        None if source == "process.cwd()" => Some(references::to("PWD")),
        None => variable(source).map(references::to).or(string(source).map(str::to_owned)),
    }
}

fn variable(source: &str) -> Option<&str> {
    let access = source.strip_prefix("process.env")?;
    let name =
        access.strip_prefix('.').or_else(|| string(access.strip_prefix('[')?.strip_suffix(']')?));
    name.filter(|name| references::is_name(name))
}

fn string(source: &str) -> Option<&str> {
    between('\'', source).or_else(|| between('"', source))
}

fn between(quote: char, source: &str) -> Option<&str> {
    let inside = source.strip_prefix(quote)?.strip_suffix(quote)?;
    (!inside.contains([quote, '\\'])).then_some(inside)
}
