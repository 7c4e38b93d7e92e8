//! Rewrites results that use what a client's revision does not have yet.

use super::{Era, Json, List, Object, Revision, method};

/// Fits the result of `method`, from a server of `server_era`, to a legacy client.
pub fn fit(result: &mut Object, method: &str, server_era: Era, client: Revision) {
    if server_era == Era::Modern {
        if method == method::CALL_TOOL {
            move_bare_structure_to_text(result);
        } else if method == List::Tools.method() {
            edit_each(result, "tools", drop_bare_output_schema);
        }
    }
    if client >= Revision::RESOURCE_LINKS {
        return;
    }
    match method {
        method::CALL_TOOL => edit_each(result, "content", |block| as_known_content(block, client)),
        method::GET_PROMPT => edit_each(result, "messages", |message| {
            let content = as_known_content(&message.object("content")?, client)?;
            Some(message.clone().with("content", content))
        }),
        _ => {}
    }
}

/// Replaces the objects in the array at `key` for which `edit` returns another.
pub fn edit_each(result: &mut Object, key: &'static str, edit: impl Fn(&Object) -> Option<Object>) {
    let Some(mut items) = result.get(key).and_then(Json::items) else { return };
    let mut changed = false;
    for item in &mut items {
        if let Some(edited) = item.object().as_ref().and_then(&edit) {
            (*item, changed) = (edited.into(), true);
        }
    }
    if changed {
        result.set(key, Json::array(items));
    }
}

fn text_block(text: &str) -> Object {
    Object::default().with("type", "text").with("text", text)
}

fn as_known_content(block: &Object, client: Revision) -> Option<Object> {
    let field = |key| block.str(key).unwrap_or_default();
    match &*field("type") {
        "resource_link" => Some(text_block(&format!("{}: {}", field("name"), field("uri")))),
        "audio" if client < Revision::AUDIO_AND_BATCHES => Some(text_block(&format!(
            "[{} content, which this client cannot take]",
            field("mimeType")
        ))),
        _ => None,
    }
}

/// Legacy structured content is always an object.
fn move_bare_structure_to_text(result: &mut Object) {
    if result.get("structuredContent").is_none_or(Json::is_object) {
        return;
    }
    let Some(structure) = result.remove("structuredContent") else { return };
    if result.get("content").and_then(Json::items).is_none_or(|blocks| blocks.is_empty()) {
        result.set("content", Json::of([Json::from(text_block(structure.text()))]));
    }
}

/// Returns a tool without an output schema that only modern clients take, if it has one.
pub fn drop_bare_output_schema(tool: &Object) -> Option<Object> {
    let is_object = tool.object("outputSchema")?.str("type").as_deref() == Some("object");
    (!is_object).then(|| {
        let mut tool = tool.clone();
        tool.remove("outputSchema");
        tool
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(method: &str, client: Revision, result: &'static str, expected: &str) {
        let mut result = Json::literal(result).object().unwrap();
        fit(&mut result, method, Era::Modern, client);
        assert_eq!(Json::from(result).text(), expected);
    }

    #[test]
    fn a_link_becomes_text_only_for_clients_that_lack_links() {
        let link = r#"{"content":[{"type":"resource_link","name":"notes","uri":"file:///n"}]}"#;
        let text = r#"{"content":[{"type":"text","text":"notes: file:///n"}]}"#;
        check(method::CALL_TOOL, Revision::AUDIO_AND_BATCHES, link, text);
        check(method::CALL_TOOL, Revision::RESOURCE_LINKS, link, link);
    }

    #[test]
    fn structure_that_is_no_object_becomes_text() {
        let (bare, text) = (
            r#"{"content":[],"structuredContent":[1]}"#,
            r#"{"content":[{"type":"text","text":"[1]"}]}"#,
        );
        check(method::CALL_TOOL, Revision::LAST_LEGACY, bare, text);
        let tools = r#"{"tools":[{"name":"a","outputSchema":{"type":"array"}}]}"#;
        check("tools/list", Revision::LAST_LEGACY, tools, r#"{"tools":[{"name":"a"}]}"#);
    }
}
