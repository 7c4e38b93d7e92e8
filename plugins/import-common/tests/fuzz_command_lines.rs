//! Command lines and the wrappers in them: what is quoted comes back, and nothing else traps.

use import_common::{Findings, Format, Map, Node, Refusal, words};
use mcpbay_sdk::importer::{Confidence, Target};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

#[rustfmt::skip]
const STARTS: &[&str] = &[
    "", "cmd /c ", "cmd.exe /d /s /c \"", "wsl ", "wsl -d x --cd ", "wsl bash -lc '", "docker run ", "podman run -i ",
    "npx -y mcp-remote ", "npx mcp-remote https://a.example/mcp ", "C:\\Program Files\\", "/a b/", "cd a && ",
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ", " ", "\"", "'", "''", "\\", "\\\n", "\n", "\r", "\t", "^", "`", "#", "&&", "&", ";", "|", ">", "$",
    "${", "}", "$(", "$env:", "%", "=", ":", ",", "@", "/", "~", "-", "--", "é", "🌦", "\u{a0}", "a", "A=1", "C:", "set ",
    "cmd /c ", "-e ", "-v ", "-p ", "-u ", "--mount ", "type=bind", "src=", "--entrypoint", "--memory ", "--cpus ",
    "1e999", "9", "g", "--header ", "--transport ", "--static-oauth-client-info ", "{", "img",
];

/// The whole text is the `command` of one entry.
struct OneCommand;

impl Format for OneCommand {
    fn recognize(_: &str) -> Confidence {
        Confidence::Maybe
    }

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal> {
        findings.add(Some("notes"), Map(vec![("command".into(), Node::from(text))]));
        Ok(())
    }
}

fn argv_of(line: &str) -> Option<Vec<String>> {
    match import_common::read::<OneCommand>(line).ok()?.servers.pop()?.target {
        Target::Command(command) => Some(command.argv),
        _ => None,
    }
}

#[test]
fn flags_that_have_a_setting_are_kept() {
    for (line, settings) in [
        ("docker run -u 1000:1000 notes", r#"{"user":"1000:1000"}"#),
        (
            "mcp-remote https://a.example --disable-resource-parameter",
            r#"{"oauth":{"resource":false}}"#,
        ),
        (
            "mcp-remote https://a.example --authorize-param audience=a=b",
            r#"{"oauth":{"authorization_params":{"audience":"a=b"}}}"#,
        ),
    ] {
        let report = import_common::read::<OneCommand>(line).unwrap();
        assert_eq!((&*report.servers[0].settings, report.warnings.len()), (settings, 0), "{line}");
    }
}

/// A word, and one of the ways in which a person gives it to `sh`.
fn quoted_word() -> impl Strategy<Value = (String, String)> {
    (r#"[aé🌦 "'\\#;|&<>()*=/-]{0,5}"#, 0..3).prop_map(|(word, way)| {
        let escaped = |special: &str| {
            let escape =
                |it| if special.contains(it) { format!("\\{it}") } else { format!("{it}") };
            String::from_iter(word.chars().map(escape))
        };
        // Two backslashes at the start of a word are taken for a Windows network path.
        let quoted = match way {
            0 if !word.is_empty() && !word.contains('\\') => escaped(" \"'#;|&<>()*"),
            1 if !word.contains('\\') => format!("\"{}\"", escaped("\"")),
            _ => format!("'{}'", word.replace('\'', r"'\''")),
        };
        (word, quoted)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn fuzz_quoted_words_come_back(
        given in vec(quoted_word(), 1..5),
        gap in select(&[" ", "  ", "\t", " \\\n  ", " \\\r\n"][..]),
    ) {
        let (mut expected, mut typed): (Vec<_>, Vec<_>) = given.into_iter().unzip();
        // A config's string is trimmed, so a plain word stands at each end.
        for words in [&mut expected, &mut typed] {
            words.insert(0, "node".into());
            words.push("last".into());
        }
        let line = typed.join(gap);
        let script = format!("# a remark\n{line} # another\n{line}");
        let read = Vec::from_iter(words::script(&script).map(|line| line.words()));
        prop_assert_eq!(read, [Ok(expected.clone()), Ok(expected.clone())]);
        prop_assert_eq!(argv_of(&line), Some(expected));
    }

    #[test]
    fn fuzz_a_wrapper_changes_nothing(
        arguments in vec("[aé=/.-]{1,4}|'a b'", 1..4),
        wrappers in vec(select(&["cmd /c ", "CMD.EXE /d /c ", "wsl ", "wsl -e "][..]), 1..4),
    ) {
        let line = format!("node {}", arguments.join(" "));
        prop_assert_eq!(argv_of(&(wrappers.concat() + &line)), Some(argv_of(&line).unwrap()));
    }

    #[test]
    fn fuzz_any_line_is_read_or_refused(start in select(STARTS), pieces in vec(select(PIECES), 0..12)) {
        let line = start.to_owned() + &pieces.concat();
        for command in words::script(&line) {
            prop_assert!(command.number <= line.split('\n').count());
            prop_assert!(command.words().is_err() || command.words() == Ok(command.leading_words().collect()));
        }
        prop_assert!(argv_of(&line).is_none_or(|argv| !argv.is_empty()));
    }
}
