//! One service becomes an image with its settings.

use mcpbay_sdk::importer::{Definition, Image, Target};
use serde_json::{Value, json};

use crate::variables::{split_at_colons, translate};

/// Keys that `read` looks at, and keys about what the host does by itself.
#[rustfmt::skip]
const KNOWN: &[&str] = &[
    "image", "command", "entrypoint", "environment", "volumes", "ports", "expose", "stdin_open",
    "profiles", "user", "network_mode", "mem_limit", "cpus", "pids_limit",
    "container_name", "restart", "init", "tty", "healthcheck", "labels", "logging",
];

/// Returns the definition, and what could not be carried over.
pub fn read(name: &str, service: &Value) -> Result<(Definition, Vec<String>), String> {
    let keys = service.as_object().into_iter().flat_map(|service| service.keys());
    let unknown = keys.filter(|key| !KNOWN.contains(&key.as_str()) && !key.starts_with("x-"));
    let mut warnings =
        Vec::from_iter(unknown.map(|key| format!("`{key}` is dropped: no setting stands for it")));

    let image = text(&service["image"])?.ok_or("it has no `image`; build one, and name it")?;
    let mut argv = words(&service["entrypoint"])?;
    let entrypoint = (!argv.is_empty()).then(|| argv.remove(0));
    argv.extend(words(&service["command"])?);
    let env = environment(&service["environment"])?;

    let mut mounts = Vec::new();
    for volume in list(service, "volumes")? {
        mounts.extend(mount(volume, &mut warnings)?);
    }
    let mut settings = json!({
        "mounts": (!mounts.is_empty()).then_some(mounts),
        "port": port(service)?,
        "user": text(&service["user"])?,
    });
    match service["network_mode"].as_str() {
        None | Some("bridge") => {}
        Some(mode @ ("none" | "host")) => settings["network"] = mode.into(),
        Some(_) => return Err("its `network_mode` must be `none`, `host` or `bridge`".into()),
    }
    for (key, limit) in [("mem_limit", "memory"), ("cpus", "cpus"), ("pids_limit", "processes")] {
        if !service[key].is_null() {
            settings["limits"][limit] = service[key].clone();
        }
    }
    for (key, value) in service["x-mcp"].as_object().into_iter().flatten() {
        settings[key] = value.clone();
    }
    let definition = Definition {
        name: name.into(),
        // Compose starts such a service only when asked to.
        enabled: list(service, "profiles")?.is_empty(),
        target: Target::Image(Image { image, argv, entrypoint, env }),
        settings: settings.to_string(),
    };
    Ok((definition, warnings))
}

fn text(value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => translate(text).map(Some),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        _ => Err("it has a list or a map in place of a text; put that in quotes".into()),
    }
}

fn texts(items: &[Value]) -> Result<Vec<String>, String> {
    items.iter().filter_map(|item| text(item).transpose()).collect()
}

fn list<'a>(service: &'a Value, key: &str) -> Result<&'a [Value], String> {
    match &service[key] {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(format!("`{key}` must be a list")),
    }
}

fn words(command: &Value) -> Result<Vec<String>, String> {
    match command {
        Value::Array(words) => texts(words),
        line => shlex::split(&text(line)?.unwrap_or_default())
            .ok_or("its command has an open quote; close it".into()),
    }
}

fn environment(variables: &Value) -> Result<Vec<(String, String)>, String> {
    // A name without a value passes the variable on.
    let pair = |name: &str, value: Option<String>| {
        (name.to_owned(), value.unwrap_or_else(|| format!("${{{name}}}")))
    };
    let from_line = |line: &String| match line.split_once('=') {
        Some((name, value)) => pair(name, Some(value.into())),
        None => pair(line, None),
    };
    match variables {
        Value::Null => Ok(Vec::new()),
        Value::Object(map) => {
            map.iter().map(|(name, value)| Ok(pair(name, text(value)?))).collect()
        }
        Value::Array(lines) => Ok(texts(lines)?.iter().map(from_line).collect()),
        _ => Err("`environment` must be a map or a list".into()),
    }
}

fn mount(volume: &Value, warnings: &mut Vec<String>) -> Result<Option<Value>, String> {
    let (source, target, read_only) = if volume.is_object() {
        if !volume["volume"]["subpath"].is_null() {
            return Err("a volume has a `subpath`, for which no setting stands; remove it".into());
        }
        let read_only = text(&volume["read_only"])?.is_some_and(|flag| flag != "false");
        (text(&volume["source"])?, text(&volume["target"])?.unwrap_or_default(), read_only)
    } else {
        let short = text(volume)?.unwrap_or_default();
        let is_read_only = |options: &str| options.split(',').any(|option| option == "ro");
        match split_at_colons(&short)[..] {
            [target] => (None, target.into(), false),
            [source, target] => (Some(source.into()), target.into(), false),
            [source, target, options] if !options.starts_with('/') => {
                (Some(source.into()), target.into(), is_read_only(options))
            }
            _ => return Err("a volume is not `SOURCE:TARGET[:OPTIONS]`; correct it".into()),
        }
    };
    let mut warn = |what: &str| warnings.push(format!("the mount at `{target}` {what}"));
    let source = match source {
        Some(socket) if socket.ends_with("docker.sock") => {
            warn("is dropped: the Docker socket gives control of this machine");
            return Ok(None);
        }
        Some(relative) if relative.starts_with('.') => {
            warn("is relative; set `COMPOSE_DIR` to the Compose file's folder");
            format!("${{COMPOSE_DIR}}/{}", relative.trim_start_matches("./"))
        }
        Some(home) if home == "~" || home.starts_with("~/") => format!("${{HOME}}{}", &home[1..]),
        Some(volume) if !volume.contains(['/', '$']) => {
            warn("is a volume of this server's own, without the data that Compose's has");
            volume
        }
        Some(path) => path,
        None => {
            warn("is dropped: it has no source");
            return Ok(None);
        }
    };
    Ok(Some(json!({"source": source, "target": target, "readOnly": read_only})))
}

/// The port inside the container, unless the service speaks on its standard streams.
fn port(service: &Value) -> Result<Option<u16>, String> {
    if service["stdin_open"] == true || !service["x-mcp"]["port"].is_null() {
        return Ok(None);
    }
    let mut ports = Vec::new();
    for port in list(service, "ports")?.iter().chain(list(service, "expose")?) {
        let mapping = text(port.get("target").unwrap_or(port))?.unwrap_or_default();
        let inner = split_at_colons(&mapping).pop().unwrap_or_default();
        ports.push(inner.trim_end_matches("/tcp").parse().ok());
    }
    ports.dedup();
    match ports[..] {
        [] => Ok(None),
        [Some(port)] => Ok(Some(port)),
        _ => Err("it is unclear which port serves MCP; add `x-mcp: { port: NUMBER }`".into()),
    }
}
