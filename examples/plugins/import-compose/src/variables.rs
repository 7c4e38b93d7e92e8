//! Compose's `$NAME`, `${NAME-default}`, `${NAME:?message}` and `$$`, in the host's spelling.

/// Defaults may hold variables themselves, this deep.
const MAX_NESTING: usize = 8;

pub fn translate(text: &str) -> Result<String, String> {
    translate_within(text, MAX_NESTING)
}

fn translate_within(mut text: &str, nesting: usize) -> Result<String, String> {
    let mut translated = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let (piece, rest) = if let Some(rest) = after.strip_prefix('$') {
            // To the host a dollar is special only before a brace.
            (if rest.starts_with('{') { "$$" } else { "$" }.to_owned(), rest)
        } else if let Some(braced) = after.strip_prefix('{') {
            let end =
                closing_brace(braced).ok_or("a `${` is not closed; write `$$` for a dollar")?;
            (reference(&braced[..end], nesting)?, &braced[end + 1..])
        } else {
            match split_name(after) {
                ("", rest) => ("$".to_owned(), rest),
                (name, rest) => (format!("${{{name}}}"), rest),
            }
        };
        translated.extend([before, &piece]);
        text = rest;
    }
    Ok(translated + text)
}

fn reference(inside: &str, nesting: usize) -> Result<String, String> {
    let (name, rule) = split_name(inside);
    let rule = rule.strip_prefix(':').unwrap_or(rule);
    match rule.strip_prefix('-') {
        _ if name.is_empty() || nesting == 0 => {
            Err("a `${…}` names no variable, or is nested too deeply; correct it".into())
        }
        Some(default) => Ok(format!("${{{name}:-{}}}", translate_within(default, nesting - 1)?)),
        // The host insists on a value for every reference that has no default.
        None if rule.is_empty() || rule.starts_with('?') => Ok(format!("${{{name}}}")),
        None => Err(format!("`${{{name}…}}` has a form that mcpbay lacks; write its value out")),
    }
}

fn split_name(text: &str) -> (&str, &str) {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return ("", text);
    }
    text.split_at(
        text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len()),
    )
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

/// Splits at each colon that is not inside a reference.
pub fn split_at_colons(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |it: char| {
        depth += i32::from(it == '{') - i32::from(it == '}');
        it == ':' && depth == 0
    };
    text.split(is_separator).collect()
}
