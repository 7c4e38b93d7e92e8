//! Each client's lists of tools become `toolPolicy`, so that a tool that was off stays off.

use crate::{Map, Node};

const ALLOW: [&str; 4] = ["includeTools", "enabledTools", "enabled_tools", "available_tools"];
const DENY: [&str; 3] = ["disabledTools", "excludeTools", "disabled_tools"];

pub fn normalize(entry: &mut Map) -> Result<(), String> {
    // Copilot's `tools` lists names; other clients keep other things under that key.
    let tools = entry.get("tools").items();
    if tools.iter().any(|tool| tool.text() == Some("*")) {
        entry.take("tools");
    } else if !tools.is_empty() && tools.iter().all(|tool| tool.text().is_some()) {
        entry.rename("tools", ALLOW[0]);
    }
    // For Goose alone, an empty list allows every tool.
    entry.0.retain(|(key, names)| key != "available_tools" || !names.is_empty());

    let mut policy = Map::default();
    if let Some(allowed) = names(entry, &ALLOW)? {
        policy.push("allow", Node::List(allowed));
    }
    let denied = names(entry, &DENY)?.unwrap_or_default();
    if !denied.is_empty() {
        match entry.0.iter_mut().rfind(|(key, _)| key == "toolPolicy") {
            Some((_, Node::Map(own))) if matches!(own.get("deny"), Node::List(_)) => {
                let both = [own.take("deny").items(), &denied].concat();
                own.push("deny", Node::List(both));
            }
            _ => policy.push("deny", Node::List(denied)),
        }
    }
    if !policy.0.is_empty() {
        entry.underlay("toolPolicy", policy.0);
    }
    Ok(())
}

fn names(entry: &mut Map, spellings: &[&str]) -> Result<Option<Vec<Node>>, String> {
    let mut names = None::<Vec<Node>>;
    for key in spellings {
        match entry.take(key) {
            Node::Null => {}
            Node::List(items) => names.get_or_insert_default().extend(items),
            _ => return Err(format!("`{key}` must be a list of tool names")),
        }
    }
    Ok(names)
}
