//! Measures how deep JSON nests, since many servers parse by recursion.

/// Says whether the valid JSON in `text` nests deeper than `limit`.
pub fn exceeds(text: &[u8], limit: usize) -> bool {
    // Most messages do not have that many brackets at all.
    if text.len() < 2 * limit || memchr::memchr2_iter(b'{', b'[', text).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut at) = (0usize, 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => at = end_of_string(text, at),
            _ => {}
        }
    }
    false
}

fn end_of_string(text: &[u8], start: usize) -> usize {
    let is_escaped = |quote: &usize| {
        text[start..*quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
    };
    let mut quotes = memchr::memchr_iter(b'"', &text[start..]).map(|found| start + found);
    quotes.find(|quote| !is_escaped(quote)).map_or(text.len(), |quote| quote + 1)
}

#[cfg(test)]
mod tests {
    use super::exceeds;

    #[test]
    fn only_brackets_outside_strings_count() {
        assert!(!exceeds(br#"[[1],["[[[[\"[[[["],{"a":1}]"#, 2));
        assert!(exceeds(br#"[["\\",[]]]"#, 2));
    }
}
