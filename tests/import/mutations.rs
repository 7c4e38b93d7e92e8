//! Seeded damage to every case. The plugins run in the real host, one process a text.

use mcpbay_tests::Host;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{cases, dry_run_in, input_of};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\"", "'", "\\", "\\\\", "{", "}", "[", "]", ",", ":", "=", "-", "--", "#", "$", "${", "${{", "%", "&&",
    "\n", " ", "\t", "```", "*a", "&a ", "!!js ", "<<: ", "null", "{}", "[]", "\"\"", "1e999", "é", "天", "🌦",
    "\u{a0}", "\u{2028}", "\\ud800", "\\u0000", "cmd /c ", "docker run ", "mcp-remote ", "wsl ", "-e", "-v", "sudo",
];

/// Damages the syntax, or only the inside of a quoted string, which reaches the code past the parser.
fn mutate(text: &str, random: &mut StdRng) -> String {
    let mut characters = Vec::from_iter(text.chars());
    let keeps_syntax = random.random_bool(0.6);
    for _ in 0..random.random_range(1..5) {
        let mut piece = PIECES.choose(random).unwrap().to_string();
        let quotes =
            Vec::from_iter((0..characters.len()).filter(|&index| characters[index] == '"'));
        let range = match quotes.as_chunks::<2>().0.choose(random).filter(|_| keeps_syntax) {
            Some(&[open, close]) => {
                piece = piece.replace(['"', '\\', '\n'], "");
                let start = random.random_range(open + 1..=close);
                if random.random() {
                    open + 1..close
                } else {
                    start..random.random_range(start..=close)
                }
            }
            None => {
                let start = random.random_range(0..=characters.len());
                start..characters.len().min(start + random.random_range(0..12))
            }
        };
        characters.splice(range, piece.chars());
    }
    String::from_iter(characters)
}

#[test]
fn no_damaged_input_traps_a_plugin_or_the_host() {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(8, |rounds| rounds.parse().unwrap());
    let launch = Host::builder();
    let (mut read, mut refused) = (0, 0);
    for (seed, case) in (0..).zip(cases()) {
        let (text, mut random) = (input_of(&case), StdRng::seed_from_u64(seed));
        for _ in 0..rounds {
            let text = mutate(&text, &mut random);
            let output = dry_run_in(&launch, &text, &[]);
            assert!(!output.stderr.contains("plugin `"), "{}\n{text}", output.stderr);
            match output.status.code() {
                Some(0) => read += 1,
                Some(1) => refused += 1,
                _ => panic!("{output:?}\n{text}"),
            }
        }
    }
    assert!(read > 50 && refused > 50, "the damage is one-sided: {read} read, {refused} refused");
}
