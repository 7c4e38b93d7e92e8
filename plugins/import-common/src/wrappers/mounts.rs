//! The values of Docker's `-v` and `--mount`.

use crate::draft::Draft;
use crate::{Map, Node};

#[derive(Default)]
pub struct Mount<'a> {
    source: &'a str,
    target: &'a str,
    read_only: bool,
    /// An option that narrows or changes the source, so that the source alone would be wrong.
    unsupported: Option<&'a str>,
}

impl<'a> Mount<'a> {
    /// Reads `SOURCE:TARGET:OPTIONS`.
    pub fn from_volume(volume: &'a str) -> Self {
        let Some((source, rest)) = split_at_colon(volume) else {
            return Self { target: volume, ..Self::default() };
        };
        let (target, options) = split_at_colon(rest).unwrap_or((rest, ""));
        let read_only = options.split(',').any(|option| option == "ro" || option == "readonly");
        Self { source, target, read_only, unsupported: None }
    }

    /// Reads `type=bind,source=…,target=…`.
    pub fn from_fields(fields: &'a str) -> Self {
        let (mut mount, mut in_quotes) = (Self::default(), false);
        let is_separator = |character| {
            in_quotes ^= character == '"';
            character == ',' && !in_quotes
        };
        for field in fields.split(is_separator).map(|field| field.trim_matches('"')) {
            let (key, value) = field.split_once('=').unwrap_or((field, "true"));
            match key.trim().to_ascii_lowercase().as_str() {
                "source" | "src" => mount.source = value,
                "target" | "destination" | "dest" | "dst" => mount.target = value,
                "readonly" | "ro" => mount.read_only = Node::from(value).flag() != Some(false),
                "type" if value == "bind" || value == "volume" => {}
                "consistency" | "relabel" | "bind-propagation" => {}
                _ => mount.unsupported = Some(key),
            }
        }
        mount
    }

    /// The mount as our setting, or else a warning.
    pub fn carried_over(self, draft: &mut Draft) -> Option<Node> {
        let Self { source, target, read_only, unsupported } = self;
        let sockets = ["docker.sock", "podman.sock", "containerd.sock", "docker_engine"];
        let reason = if sockets.iter().any(|name| source.contains(name) || target.contains(name)) {
            "the Docker socket gives control of this machine; add it to `mounts` if you mean that"
                .to_owned()
        } else if let Some(key) = unsupported {
            format!("no setting stands for its `{key}`")
        } else if source.is_empty() {
            "it has no source; give it one in `mounts`".to_owned()
        } else {
            let mut mount = Map::default();
            mount.push("source", source);
            mount.push("target", target);
            mount.push("read_only", Node::Bool(read_only));
            return Some(mount.into());
        };
        draft.warn(format!("the mount at `{target}` is dropped: {reason}"));
        None
    }
}

/// Splits at the first colon that belongs neither to a drive letter nor to a reference.
fn split_at_colon(text: &str) -> Option<(&str, &str)> {
    let has_drive = match text.as_bytes() {
        [letter, b':', b'\\', ..] => letter.is_ascii_alphabetic(),
        // `d:/exports:/out` starts with a drive, and `d:/out:ro` with a volume called `d`.
        [letter, b':', b'/', ..] => letter.is_ascii_alphabetic() && text[2..].contains(":/"),
        _ => false,
    };
    let mut in_reference = false;
    let colon = text.bytes().enumerate().position(|(index, byte)| {
        in_reference = byte == b'{' || in_reference && byte != b'}';
        byte == b':' && !in_reference && !(has_drive && index == 1)
    })?;
    Some((&text[..colon], &text[colon + 1..]))
}
