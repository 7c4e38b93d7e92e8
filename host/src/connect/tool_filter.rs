//! `--ignore-tool`

use crate::protocol::{Json, Object, RpcError, code};

/// Names of tools to hide, in which `*` stands for any text. Case does not matter.
pub struct ToolFilter(Vec<String>);

impl ToolFilter {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| pattern.to_lowercase()).collect())
    }

    /// Takes the params of `tools/call`.
    pub fn check_call(&self, params: &Object) -> Result<(), RpcError> {
        if self.hides(params) {
            return Err(RpcError::new(code::REFUSED, "this tool is turned off by `--ignore-tool`"));
        }
        Ok(())
    }

    /// Takes the result of `tools/list`.
    pub fn thin(&self, result: &mut Object) {
        if !self.0.is_empty()
            && let Some(mut tools) = result.get("tools").and_then(Json::items)
        {
            tools.retain(|tool| !self.hides(&tool.object().unwrap_or_default()));
            result.set("tools", Json::of(tools));
        }
    }

    /// A server might make a name of something that is no string, so that is hidden too.
    fn hides(&self, named: &Object) -> bool {
        let name = || named.str("name").map(|name| name.to_lowercase());
        self.0.iter().any(|pattern| name().is_none_or(|name| matches(pattern, &name)))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = name.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in
            [("a", "a"), ("*", ""), ("de*", "delete"), ("*te", "delete"), ("d*l*e", "delete")]
        {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in
            [("a", "ab"), ("a*a", "a"), ("*te", "tea"), ("d*x*e", "delete"), ("a.", "ab")]
        {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
