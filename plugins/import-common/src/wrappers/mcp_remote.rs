//! An `mcp-remote` bridge becomes the remote server behind it.

use mcpbay_sdk::importer::Target;

use crate::draft::{Draft, Pairs, header};
use crate::words::program_name;
use crate::{Findings, Map, Node, entry, json, naming, oauth, tools};

/// The bridge's own arguments, if this command runs it.
pub fn arguments(argv: &[String]) -> Option<&[String]> {
    let index = naming::subject(argv);
    let subject = &argv[index];
    let is_bridge = match index {
        0 => program_name(subject) == "mcp-remote",
        _ => subject == "mcp-remote" || subject.starts_with("mcp-remote@"),
    };
    is_bridge.then(|| &argv[index + 1..])
}

pub fn read(
    arguments: &[String],
    draft: &mut Draft,
    findings: &mut Findings,
) -> Result<Target, String> {
    let (mut url, mut transport, mut allow_http) = (None, None, false);
    let (mut headers, mut oauth) = (Pairs::new(), Map::default());
    let (mut ignored, mut params) = (Vec::new(), Map::default());
    let mut words = arguments.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            // A second such word is the port for the OAuth callback, which the host has its own of.
            url = url.or(Some(word));
            continue;
        }
        let (flag, mut attached) =
            word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut value = || {
            let value = attached.take().or_else(|| words.next());
            value.ok_or_else(|| format!("mcp-remote's `{flag}` has no value; add one"))
        };
        match flag {
            "--header" | "-H" => headers.extend([header(value()?)?]),
            "--transport" => transport = Some(value()?),
            "--allow-http" => allow_http = true,
            "--ignore-tool" => ignored.push(value()?.to_owned()),
            "--resource" => oauth.push("resource", value()?),
            "--disable-resource-parameter" => oauth.push("resource", Node::Bool(false)),
            "--authorize-param" => {
                let pair = value()?.split_once('=');
                let (name, value) =
                    pair.ok_or("mcp-remote's `--authorize-param` takes NAME=VALUE")?;
                params.push(name, value);
            }
            "--static-oauth-client-info" => oauth.0.extend(static_client(flag, value()?, draft)?.0),
            "--static-oauth-client-metadata" => {
                let mut metadata = static_client(flag, value()?, draft)?;
                oauth.0.extend(metadata.0.extract_if(.., |(key, _)| key == "scope"));
                if !metadata.0.is_empty() {
                    oauth.push("client_metadata", metadata);
                }
            }
            "--" | "-y" | "--yes" | "--debug" | "--silent" | "--enable-proxy" => {}
            _ => {
                draft.warn(format!("mcp-remote's `{flag}` is dropped: no setting stands for it"));
                let is_value = |next: &&str| {
                    !next.starts_with('-') && (url.is_some() || !next.contains("://"))
                };
                words.next_if(|next| attached.is_none() && is_value(next));
            }
        }
    }
    let url = url.ok_or("`mcp-remote` is given no URL; add one after its name")?;
    draft.settings.push("disabledTools", ignored);
    tools::normalize(&mut draft.settings)?;
    if allow_http {
        draft.imply("allowHttp", Node::Bool(true));
    }
    if !params.0.is_empty() {
        oauth.push("authorization_params", params);
    }
    if !oauth.0.is_empty() {
        draft.settings.underlay("oauth", oauth.0);
    }
    Ok(entry::remote(url, transport, headers, draft, findings))
}

fn static_client(flag: &str, value: &str, draft: &mut Draft) -> Result<Map, String> {
    if value.starts_with('@') {
        draft.warn(format!("`{flag}` is dropped: it names a file; put its content in `oauth`"));
        return Ok(Map::default());
    }
    match json::parse(value) {
        Ok(Node::Map(client)) => Ok(oauth::respell(client, draft)),
        _ => Err(format!("mcp-remote's `{flag}` must be a JSON object")),
    }
}
