//! Challenge headers, however they are written or damaged.

use mcpbay_sdk::auth::Challenge;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::bearer::Bearer;

/// Other schemes' challenges, as RFC 9110 allows them.
const OTHERS: &[&str] = &[
    "Negotiate",
    "Negotiate YIIabc",
    "Negotiate YII/a+c==",
    "NTLM TlRMTQ=",
    r#"Basic realm="a, Bearer scope=\"wrong\"""#,
    r#"DPoP algs="ES256 PS256", scope=wrong"#,
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "Bearer", "Basic", " ", "\t", ",", "=", "\"", "\\", "scope", "error", "resource_metadata", "é", "a/b", "\0",
];

fn read(headers: Vec<String>) -> Option<Bearer> {
    let headers = headers.into_iter().map(|value| ("www-authenticate".into(), value));
    Bearer::read(&Challenge { status: 401, headers: headers.collect() })
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn fuzz_what_a_server_writes_is_read(
        (scope, realm) in (r#"[a:, ="\\]{1,8}"#, r#"[aé, ="\\]{0,8}"#),
        (url, is_quoted) in ("https://a\\.example/[a/?=&%]{0,8}", any::<bool>()),
        (scheme, equals) in ("Bearer|bearer|BEARER", "=| = |\t=\t"),
        (comma, turn) in (",|, | , | |,\t|,,", 0..3usize),
        (before, after) in (subsequence(OTHERS, 0..3), subsequence(OTHERS, 0..3)),
        is_one_header in any::<bool>(),
    ) {
        let place = if is_quoted { quoted(&url) } else { url.clone() };
        let params = [("Scope", quoted(&scope)), ("realm", quoted(&realm)), ("resource_metadata", place)];
        let mut params = params.map(|(name, value)| format!("{name}{equals}{value}"));
        params.rotate_left(turn);
        let ours = format!("{scheme} {}", params.join(&comma));
        let all = [before, vec![&ours[..]], after].concat();
        let headers =
            if is_one_header { vec![all.join(", ")] } else { all.into_iter().map(String::from).collect() };
        let expected = Bearer { resource_metadata: Some(url), scope: Some(scope), is_step_up: false };
        prop_assert_eq!(read(headers.clone()), Some(expected), "{:?}", headers);
    }

    #[test]
    fn fuzz_a_broken_header_does_not_hide_a_good_one(pieces in vec(select(PIECES), 0..14)) {
        let bearer = read(vec![pieces.concat(), "Bearer error=insufficient_scope".into()]);
        prop_assert!(bearer.is_some_and(|it| it.is_step_up || pieces.contains(&"error")));
    }
}
