//! What a `WWW-Authenticate` header asks for (RFC 6750, RFC 9728).

use http_auth::ChallengeParser;
use mcpbay_sdk::auth::Challenge;

#[derive(Debug, Default, PartialEq)]
pub struct Bearer {
    pub resource_metadata: Option<String>,
    pub scope: Option<String>,
    /// The token is good, and lacks `scope`.
    pub is_step_up: bool,
}

impl Bearer {
    /// Returns `None` for a refusal that no OAuth login would lift.
    pub fn read(challenge: &Challenge) -> Option<Self> {
        let headers = challenge.headers.iter().filter(|(name, _)| name == "www-authenticate");
        let headers: Vec<_> = headers.map(|(_, value)| tidy(value)).collect();
        let offers = headers.iter().flat_map(|value| ChallengeParser::new(value).flatten());
        let (ours, others): (Vec<_>, Vec<_>) =
            offers.partition(|offer| offer.scheme.eq_ignore_ascii_case("bearer"));
        let param = |wanted: &str| {
            let mut params = ours.iter().flat_map(|offer| &offer.params);
            let (_, value) = params.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped()).filter(|value| !value.is_empty())
        };
        let bearer = Self {
            resource_metadata: param("resource_metadata"),
            scope: param("scope"),
            is_step_up: param("error").as_deref() == Some("insufficient_scope"),
        };
        let wants_another_scheme = ours.is_empty() && !others.is_empty();
        (bearer.is_step_up || (challenge.status == 401 && !wants_another_scheme)).then_some(bearer)
    }
}

/// Mends what servers get wrong: URLs without quotes, and parameters without commas between them.
fn tidy(header: &str) -> String {
    let mut tidied = String::new();
    let mut rest = header;
    while let Some((before, after)) = rest.split_once('=') {
        let (earlier, name) = before.rsplit_once(',').unwrap_or(("", before));
        tidied += &bare_schemes(earlier);
        let after = after.trim_start();
        if after.starts_with('=') || name.contains('/') {
            tidied += &bare_schemes(name);
            rest = after.trim_start_matches('=');
            continue;
        }
        let (value, tail) = match after.strip_prefix('"') {
            Some(quoted) => {
                let mut is_escaped = false;
                let end = quoted.find(|character| {
                    let is_end = character == '"' && !is_escaped;
                    is_escaped = character == '\\' && !is_escaped;
                    is_end
                });
                end.map_or((quoted, ""), |end| (&quoted[..end], &quoted[end + 1..]))
            }
            None => after.split_at(after.find([',', ' ']).unwrap_or(after.len())),
        };
        let value: String = value.chars().filter(char::is_ascii).collect();
        tidied += &format!("{}=\"{value}\", ", name.trim());
        rest = tail.trim_start_matches([',', ' ']);
    }
    (tidied + &bare_schemes(rest)).trim_end_matches([',', ' ']).to_owned()
}

/// The parser gives up at a scheme's token, as in `Negotiate YII=`, so that is left out.
fn bare_schemes(challenges: &str) -> String {
    let schemes = challenges.split(',').filter_map(|it| it.split_whitespace().next());
    schemes.flat_map(|scheme| [scheme, ", "]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, headers: &[&str]) -> Option<Bearer> {
        let headers = headers.iter().map(|value| ("www-authenticate".into(), value.to_string()));
        Bearer::read(&Challenge { status, headers: headers.collect() })
    }

    #[test]
    fn parameters_are_found_however_they_are_written() {
        let cases: &[&[&str]] = &[
            &[r#"Bearer resource_metadata="https://a.example/m?x=1", scope="a b""#],
            &[r#"bearer Scope="a b" resource_metadata=https://a.example/m?x=1"#],
            &[
                r#"Basic realm="scope=\"x\", é", Bearer scope="a b",resource_metadata="https://a.example/m?x=1""#,
            ],
            &[
                r#"Negotiate YII/a==, Bearer scope="a b", resource_metadata=https://a.example/m?x=1"#,
            ],
            &["Negotiate", r#"Bearer scope = "a b", resource_metadata="https://a.example/m?x=1","#],
        ];
        for headers in cases {
            let expected = Bearer {
                resource_metadata: Some("https://a.example/m?x=1".into()),
                scope: Some("a b".into()),
                is_step_up: false,
            };
            assert_eq!(read(401, headers), Some(expected), "{headers:?}");
        }
    }

    #[test]
    fn only_some_refusals_call_for_a_login() {
        assert_eq!(read(401, &[]), Some(Bearer::default()));
        assert_eq!(read(401, &["Bearer"]), Some(Bearer::default()));
        assert_eq!(read(401, &[r#"Basic realm="x""#]), None);
        assert_eq!(read(403, &[r#"Bearer error="access_denied""#]), None);
        assert!(read(403, &[r#"Bearer error="insufficient_scope""#]).unwrap().is_step_up);
    }
}
