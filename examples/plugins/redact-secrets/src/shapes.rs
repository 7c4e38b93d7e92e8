//! What secrets look like in text.

use std::ops::Range;

const MARK: &str = "[redacted]";
const JWT: &str = "eyJ";
/// AWS, Google, GitHub, GitLab, Hugging Face, npm, PyPI, model providers, Stripe and Slack.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    JWT, "AKIA", "ASIA", "AIza", "ya29.", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
    "glpat-", "hf_", "npm_", "pypi-", "sk-", "sk_live_", "rk_live_", "xoxb-", "xoxp-", "xapp-",
];
const LEAST_TOKEN_BYTES: usize = 16;

/// Returns `text` without its secrets, if it has any.
pub fn redact(text: &str, own_prefixes: &[String]) -> Option<String> {
    // An image is a long run of Base64, in which any prefix turns up by chance.
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    if text.len() > 256 && text.bytes().all(is_base64) {
        return None;
    }
    let prefixes = PREFIXES.iter().copied().chain(own_prefixes.iter().map(String::as_str));
    let tokens = prefixes.flat_map(|prefix| tokens(text, prefix));
    let mut secrets: Vec<_> = tokens.chain(private_keys(text)).chain(passwords(text)).collect();
    secrets.sort_by_key(|secret| secret.start);
    let (mut redacted, mut done) = (String::new(), 0);
    for secret in &secrets {
        if secret.start >= done {
            redacted.extend([&text[done..secret.start], MARK]);
        }
        done = done.max(secret.end);
    }
    (!secrets.is_empty()).then(|| redacted + &text[done..])
}

fn tokens<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    text.match_indices(prefix).filter_map(move |(start, _)| {
        // Text may itself be JSON or a URL, where `\n` and `%20` end a word.
        let begins_word = match text.as_bytes()[..start] {
            [.., b'\\', _] | [.., b'%', _, _] | [] => true,
            [.., last] => !last.is_ascii_alphanumeric(),
        };
        let rest = begins_word.then(|| &text[start + prefix.len()..])?;
        let is_part = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
        let body = rest.split(|it| !is_part(it)).next()?.trim_end_matches('.');
        // Names such as `npm_config_registry_url` are all lower case, and cursors have no dots.
        let is_token = body.len() >= LEAST_TOKEN_BYTES
            && body.contains(|it: char| it.is_ascii_digit() || it.is_ascii_uppercase())
            && (prefix != JWT || body.matches('.').count() >= 2);
        is_token.then_some(start..start + prefix.len() + body.len())
    })
}

/// A block that is cut off is redacted to the end of the text.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("-----BEGIN ").filter_map(|(start, opening)| {
        let (label, rest) = text[start + opening.len()..].split_once("-----")?;
        let label = Some(label).filter(|label| label.contains("PRIVATE KEY"))?;
        let after = rest.split_once(&format!("-----END {label}-----"));
        Some(start..text.len() - after.map_or(0, |(_, after)| after.len()))
    })
}

/// As in `postgres://user:password@host`.
fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, slashes)| {
        let start = at + slashes.len();
        let ends_host = |it: char| it.is_whitespace() || "/?#\"\\,<>".contains(it);
        let (login, _) = text[start..].split(ends_host).next()?.rsplit_once('@')?;
        let (user, password) = login.split_once(':')?;
        (password != MARK).then_some(start + user.len() + 1..start + login.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &str) {
        let text = text.replace('%', "%20").replace('*', "0123456789abcdefGHIJ");
        let expected = expected.replace('%', "%20").replace('*', MARK);
        assert_eq!(redact(&text, &["acme_".into()]), Some(expected));
    }

    #[test]
    fn secrets_are_found_wherever_a_word_can_begin() {
        check(r"ghp_*, é=acme_*. \nsk-ant-* x%AKIA*", r"*, é=*. \n* x%*");
        check("Bearer eyJ*.eyJ*.*", "Bearer *");
        check("postgres://me:p@ss@db/x https://me:ghp_*@h", "postgres://me:*@db/x https://me:*@h");
        check("a -----BEGIN EC PRIVATE KEY-----\n*\n-----END EC PRIVATE KEY----- z", "a * z");
        check("a -----BEGIN PRIVATE KEY-----\n*", "a *");
    }

    #[test]
    fn lookalikes_are_left_alone() {
        for text in [
            "task-0123456789abcdefGHIJ npm_config_registry_url eyJwYWdlIjoyLCJzaXplIjo1MH0",
            "https://example.com:8080/@me ssh://git@example.com -----BEGIN CERTIFICATE-----",
            &"/AKIA0123456789abcdefGHIJ".repeat(20),
        ] {
            assert_eq!(redact(text, &[]), None, "{text}");
        }
    }
}
