use serde_json::json;

use crate::support::{assert_mentions, dry_run};

const SAMPLES: [&str; 4] = [
    "{\n  \"mcpServers\": {\n    \"Café\": {\n      \"command\": \"npx\",\n      \"args\": [\"天气 🌦\"]\n    }\n  }\n}\n",
    "mcpServers:\n  - name: Café\n    command: npx\n    args:\n      - 天气 🌦\n",
    "[mcp_servers.\"Café\"]\ncommand = \"npx\"\nargs = [\n  \"天气 🌦\",\n]\n",
    "claude mcp add Café \\\n  -- npx '天气 🌦'\n",
];

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let expected =
        json!([{"name": "Café", "kind": "command", "command": ["npx", "天气 🌦"], "env": {}}]);
    for text in SAMPLES {
        let windows = text.replace('\n', "\r\n");
        let variants: [(_, Vec<u8>); 12] = [
            ("clean", text.into()),
            ("CRLF", windows.clone().into()),
            ("CR", text.replace('\n', "\r").into()),
            ("byte-order mark", format!("\u{feff}{windows}").into()),
            ("UTF-16 LE", utf16(&windows, u16::to_le_bytes)),
            ("UTF-16 BE", utf16(text, u16::to_be_bytes)),
            ("no final line end", text.trim_end().into()),
            ("blank lines", format!("\n\n{text}\n\n").into()),
            ("trailing spaces", text.replace('\n', "  \n").into()),
            ("indented", format!("\n{text}").replace('\n', "\n    ").into()),
            ("indented by a web page", text.replace("  ", "\u{a0}\u{a0}").into()),
            ("fenced", format!("Try this:\n```\n{text}```\n").into()),
        ];
        for (variant, bytes) in variants {
            assert_eq!(dry_run(bytes).json()["servers"], expected, "{variant} of {text}");
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_safely_names_the_cause() {
    for text in SAMPLES {
        let latin1: Vec<u8> = text.chars().filter_map(|each| u8::try_from(each).ok()).collect();
        assert_mentions(&dry_run(latin1).failure(), &["save it as UTF-8"]);
        let unmarked = &utf16(text, u16::to_le_bytes)[2..];
        assert_mentions(&dry_run(unmarked).failure(), &["save it as UTF-8"]);
    }
    assert_mentions(&dry_run(SAMPLES[1].replace("  ", "\t")).failure(), &["line 2", "tab"]);
    let pasted = SAMPLES[2].replace("command =", "command\u{a0}=");
    assert_mentions(&dry_run(pasted).failure(), &["no-break space on line 2"]);
}
