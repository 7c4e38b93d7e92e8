use mcpbay_tests::Host;
use mcpbay_tests::process::run;
use serde_json::{Value, json};

use crate::support::{assert_mentions, check, check_entry, config, dry_run, dry_run_in};

#[test]
fn our_own_settings_pass_in_any_spelling() {
    let mount = json!({"source": "/srv", "target": "/data", "readOnly": true});
    let warnings = check_entry(
        json!({"image": "x:1", "command": "serve", "args": ["-v"], "entrypoint": "", "mounts": [mount],
               "sharing": "key", "max_concurrency": "2", "network": "none", "prefix": "7"}),
        json!({"kind": "image", "image": "x:1", "command": ["serve", "-v"], "entrypoint": "",
               "mounts": [{"source": "/srv", "target": "/data", "read_only": true}],
               "sharing": "key", "maxConcurrency": 2, "network": "none", "prefix": "7"}),
    );
    assert_eq!(warnings, "");
}

#[test]
fn a_bad_setting_is_named_by_its_path_and_its_value_is_not_shown() {
    for (settings, path) in [
        (json!({"sharing": "hush"}), "`sharing`"),
        (json!({"callTimeout": "hush"}), "`callTimeout`"),
        (json!({"oauth": "hush"}), "`oauth`"),
        (json!({"oauth": {"grant_type": "hush"}}), "`oauth.grant_type`"),
        (
            json!({"mounts": [{"source": "a", "target": "/b", "read_only": "hush"}]}),
            "`mounts[0].read_only`",
        ),
        (json!({"env": {"A": ["hush"]}}), "`env.A`"),
        (json!({"args": [{"hush": 1}]}), "`args`"),
    ] {
        let entry = mcpbay_tests::fixture::with(json!({"command": "x"}), settings);
        let message = dry_run(config(json!({"a": entry}))).failure();
        assert_mentions(&message, &["server `a`", path]);
        assert!(!message.contains("hush"), "{message}");
    }
}

#[test]
fn what_is_dropped_or_dangerous_is_reported() {
    let warnings = check_entry(
        json!({"command": "x", "shared": "key", "limits": {"ram": 1}, "hiddenTools": ["rm"],
               "envFile": ".env", "env": {"GONE": null}, "unconfined": true, "autoApprove": ["a"]}),
        json!({"sharing": null}),
    );
    let dropped = ["`shared`", "`limits.ram`", "`hiddenTools`", "`envFile`", "`env.GONE`"];
    assert_mentions(&warnings, &dropped);
    assert_mentions(&warnings, &["`unconfined`"]);
    assert_eq!(warnings.lines().count(), dropped.len() + 1, "{warnings}");
}

#[test]
fn good_entries_are_shown_beside_each_bad_one() {
    let output = dry_run(config(json!({
        "good": {"command": "x"}, "hollow": {}, "word": "x", "bare": {"url": "example.com/mcp"},
        "odd": {"type": "pigeon", "url": "https://example.com"},
    })));
    let shown: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(
        shown["servers"],
        json!([{"name": "good", "kind": "command", "command": ["x"], "env": {}}])
    );
    assert_mentions(
        &output.failure(),
        &["`hollow`", "`word`", "`bare`: its URL has no scheme", "`pigeon`"],
    );
}

#[test]
fn a_repeated_name_is_a_clash_unless_the_entries_agree() {
    let twice = |second| {
        format!(r#"{{"mcpServers": {{"a": {{"command": "x"}}, "a": {{"command": "{second}"}}}}}}"#)
    };
    check(&twice("x"), json!({"command": ["x"]}));
    assert_mentions(&dry_run(twice("y")).failure(), &["server `a`", "rename"]);
    let alike = config(json!({"A b": {"command": "x"}, "a-b": {"command": "y"}}));
    assert_mentions(&dry_run(alike).failure(), &["server `a-b`", "`prefix`"]);
}

#[test]
fn every_spelling_of_a_variable_becomes_a_reference() {
    let args = [
        ("${input:lint-key}", "${LINT_KEY}"),
        ("${input:region}", "${region:-north}"),
        ("${workspaceFolder}${/}a", "${workspaceFolder}/a"),
        ("${userHome}", "${HOME}"),
        ("${A:-${env:B}}", "${A:-${B}}"),
        ("{env:A}${{secrets.B}}", "${A}${B}"),
        ("${user_config.api_key}", "${USER_CONFIG_API_KEY}"),
        ("$A $${env:B} {a:b}", "$A $${env:B} {a:b}"),
    ];
    let text = json!({
        "inputs": [{"id": "region", "default": "north"}],
        "servers": {"a": {"command": args.map(|(given, _)| given)}},
    });
    check(&text.to_string(), json!({"command": args.map(|(_, expected)| expected)}));
}

#[test]
fn numbers_stay_as_they_were_written() {
    let expected = json!({"command": ["x", "1.10"], "env": {"ID": "12345678901234567890123"}});
    check(
        r#"{"command": "x", "args": [1.10], "env": {"ID": 12345678901234567890123}}"#,
        expected.clone(),
    );
    check("command: x\nargs: [1.10]\nenv: {ID: 12345678901234567890123}", expected);
    check(
        "command: x\nenv: {PIN: 007, COUNTRY: no}",
        json!({"env": {"PIN": "007", "COUNTRY": "no"}}),
    );
}

#[test]
fn a_final_slash_does_not_hide_an_sse_path() {
    check_entry(json!({"url": "https://example.com/sse/"}), json!({"transport": "sse"}));
}

#[test]
fn each_client_keeps_its_timeouts_and_switches() {
    check(
        "[mcp_servers.a]\ncommand = 'x'\nstartup_timeout_ms = 1500\ntool_timeout_sec = 9",
        json!({"startTimeout": 1.5, "callTimeout": 9.0}),
    );
    let project = json!({"mcpServers": {"a": {"command": "x"}}, "disabledMcpServers": ["a"]});
    check(&json!({"projects": {"/p": project}}).to_string(), json!({"enabled": false}));
    let gemini = json!({"mcp": {"excluded": ["a"]}, "mcpServers": {"a": {"command": "x"}}});
    check(&gemini.to_string(), json!({"enabled": false}));
    for (allowed, enabled) in [("a", true), ("b", false)] {
        let gemini = json!({"mcp": {"allowed": [allowed]}, "mcpServers": {"a": {"command": "x"}}});
        assert_eq!(dry_run(gemini.to_string()).json()["servers"][0]["enabled"] != false, enabled);
    }
}

#[test]
fn a_tool_that_was_off_stays_off() {
    let policy = |policy| json!({"toolPolicy": policy});
    let both = policy(json!({"allow": ["a", "b"], "deny": ["b"]}));
    check_entry(
        json!({"command": "x", "includeTools": ["a", "b"], "excludeTools": ["b"]}),
        both.clone(),
    );
    check(
        "[mcp_servers.a]\ncommand = 'x'\nenabled_tools = ['a', 'b']\ndisabled_tools = ['b']",
        both.clone(),
    );
    check("gemini mcp add --include-tools a,b --exclude-tools b a x", both.clone());
    check("gemini mcp add a x --include-tools a,b --exclude-tools b", both);
    let outside =
        json!({"mcp": {"a": {"type": "local", "command": ["x"]}}, "tools": {"a_b*": false}});
    assert_mentions(&dry_run(outside.to_string()).json()["warnings"].to_string(), &["toolPolicy"]);
    check_entry(
        json!({"command": "mcp-remote https://h --ignore-tool c*", "disabledTools": ["b"], "toolPolicy": {"deny": ["a"]}}),
        policy(json!({"deny": ["a", "b", "c*"]})),
    );
    check_entry(json!({"command": "x", "tools": ["a"]}), policy(json!({"allow": ["a"]})));
    check_entry(json!({"command": "x", "includeTools": []}), policy(json!({"allow": []})));
    check_entry(
        json!({"command": "x", "tools": ["*"], "available_tools": [], "disabledTools": []}),
        policy(Value::Null),
    );
    let misspelt = json!({"a": {"command": "x", "toolPolicy": {"denny": ["a"]}}});
    assert_mentions(&dry_run(config(misspelt)).failure(), &["toolPolicy", "`deny`"]);
}

#[test]
fn yaml_anchors_and_merges_are_followed() {
    let text =
        "base: &base {command: x, env: {A: b}}\nmcpServers:\n  a:\n    <<: *base\n    command: y\n";
    assert_eq!(check(text, json!({"command": ["y"], "env": {"A": "b"}})), "");
}

#[test]
fn javascript_is_read_only_where_it_names_the_environment() {
    let row = |value| {
        format!("- config:\n    serverName: a\n    command: x\n    env:\n      A: !!js {value}\n")
    };
    check(&row("process.env.B ?? 'c'"), json!({"env": {"A": "${B:-c}"}}));
    assert_mentions(&dry_run(row("readKey()")).failure(), &["server `a`", "JavaScript"]);
}

#[test]
fn a_page_gives_the_first_of_its_alternatives() {
    let block = |servers| format!("```json\n{}\n```\n", config(servers));
    let page = [
        "# Notes\n```sh\nnpm install -g notes\n```\n".to_owned(),
        block(json!({"notes": {"command": "notes"}})),
        block(json!({"notes": {"command": "docker", "args": ["run", "notes"]}})),
        "```json\n{\"url\": \"https://example.com/an-argument\"}\n```".to_owned(),
    ];
    let warnings = check(&page.concat(), json!({"command": ["notes"]}));
    assert_mentions(&warnings, &["several ways", "2 of the 4 code blocks"]);
    check("Add:\n\n  ```toml\n  [mcp_servers.a]\n  command = 'x'\n  ```\n", json!({"name": "a"}));
    check(
        "Paste this:\n{\n  \"mcpServers\": {\"a\": {\"command\": \"x\"}}\n}\nDone.",
        json!({"name": "a"}),
    );
    check("Run:\n~~~\n$ claude mcp add a -- x\n~~~\n", json!({"name": "a"}));
}

#[test]
fn yaml_that_quotes_code_is_still_yaml() {
    let text = "rules:\n  - |\n    ```json\n    {\"a\": 1}\n    ```\nmcpServers:\n  - {name: a, command: x}\n";
    check(text, json!({"name": "a"}));
}

#[test]
fn fragments_may_be_one_entry_or_named_like_a_container() {
    check(r#"{"command": "npx", "args": ["-y", "@scope/notes@1"]}"#, json!({"name": "notes"}));
    check(r#""command": "uvx", "args": ["tides"],"#, json!({"name": "tides"}));
    check(", \"mcp\": {\"command\": \"x\"} // last", json!({"name": "mcp"}));
    check("\"mcpServers\": { // mine\n\"a\": {\"command\": \"x\"}}", json!({"name": "a"}));
    check("- name: a\n  command: x\n", json!({"name": "a"}));
}

#[test]
fn broken_syntax_is_located_and_never_quoted() {
    for (text, words) in [
        (
            "{\"mcpServers\": {\n  \"a\": {\"url\": \"hush\" \"b\": 1}}}",
            &["JSON", "line 2, column"][..],
        ),
        ("{\"mcpServers\": {\"a\": {\"command\": \"C:\\Users\\hush\"}}}", &["backslash"]),
        ("{\"mcpServers\": {“hush”: {}}}", &["curly quote"]),
        ("Text\n\n```json\n{\"mcpServers\": hush}\n```", &["JSON", "line 4, column 16"]),
        ("mcpServers:\n  - name: hush: x\n", &["YAML", "line 2, column"]),
        ("[mcp_servers.a]\ncommand = hush\n", &["TOML", "line 2, column 11"]),
        ("\nclaude mcp add a -e A='hush", &["line 2", "quote"]),
        ("{\"mcpServrs\": {\"a\": {\"command\": \"hush\"}}}", &["no servers", "mcpServers"]),
        ("name: hush\nnotes: |\n  npx hush\n", &["no servers"]),
        ("Dear hush, hello", &["no importer recognises"]),
        (" \n", &["empty"]),
    ] {
        let message = dry_run(text).failure();
        assert_mentions(&message, words);
        assert!(!message.contains("hush"), "{message}");
    }
}

#[test]
fn the_table_masks_secrets_and_tames_control_characters() {
    let launch = Host::builder();
    let servers = json!({
        "Café": {"command": "x", "args": ["--token", "hush", "\u{1b}[2J"]},
        "b": {"url": "https://example.com/mcp?key=hush"},
    });
    std::fs::write(launch.config_file(), config(servers)).unwrap();
    let table = run(launch.command().args(["import", "config.json", "--dry-run"])).success();
    assert_mentions(&table, &["Café", "cafe", "example.com"]);
    assert!(!table.contains("hush") && !table.contains('\u{1b}'), "{table}");
}

#[test]
fn a_lone_server_can_be_named() {
    let output = dry_run_in(&Host::builder(), "https://example.com/mcp", &["--name", "work"]);
    assert_eq!(output.json()["servers"][0]["name"], "work");
}

#[test]
fn a_missing_file_is_named() {
    let message = run(Host::builder().command().args(["import", "gone.json"])).failure();
    assert_mentions(&message, &["gone.json", "check the path"]);
}
