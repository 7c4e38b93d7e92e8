//! `mcpbay completions`

use std::process::Command;

use mcpbay_tests::Host;
use mcpbay_tests::process::run;

fn script(shell: &str) -> String {
    run(Host::builder().command().args(["completions", shell])).success()
}

/// What bash offers for the last of these words.
fn offered(words: &str) -> String {
    let ask = r#"source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p mcpbay | grep -oP -- '-F \K\S+') mcpbay "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo -n "${COMPREPLY[*]}""#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script("bash")).unwrap();
    run(Command::new("bash").args(["-c", ask]).arg(file.path()).arg(words)).success()
}

#[test]
fn bash_completes_commands_flags_and_values() {
    assert_eq!(offered("mcpbay doc"), "doctor");
    assert_eq!(offered("mcpbay server rollb"), "rollback");
    assert_eq!(offered("mcpbay serve --public"), "--public-url");
    assert_eq!(offered("mcpbay serve --runtime pr"), "process");
}

#[test]
fn every_other_shell_has_a_script_and_an_unknown_one_is_refused() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(script(shell).contains("log-format"), "{shell}");
    }
    let refusal = run(Host::builder().command().args(["completions", "csh"])).failure();
    assert!(refusal.contains("zsh"), "{refusal}");
}
