//! The `endpoint` event, which tells us where to POST. It never reaches a client.

/// Turns an endpoint into a reference relative to `server_url`, unless it names another origin.
pub fn same_origin_reference(server_url: &str, endpoint: &str) -> Option<String> {
    let endpoint = endpoint.trim();
    // URL parsers read a backslash as a slash, and skip tabs and line breaks.
    if endpoint.is_empty() || endpoint.contains(|c: char| c == '\\' || c.is_control()) {
        return None;
    }
    let (scheme, server) = server_url.split_once("://")?;
    let absolute = match endpoint.split_once(':') {
        _ if endpoint.starts_with("//") => endpoint,
        Some((named, rest)) if !named.contains(['/', '?', '#']) => {
            named.eq_ignore_ascii_case(scheme).then_some(rest)?
        }
        _ => return Some(endpoint.to_owned()),
    };
    let (authority, path) = split_authority(scheme, absolute.strip_prefix("//")?);
    // The dot keeps a path that starts with two slashes from being read as a host.
    let reference = format!("/./{}", path.strip_prefix('/').unwrap_or(path));
    authority.eq_ignore_ascii_case(split_authority(scheme, server).0).then_some(reference)
}

fn split_authority<'a>(scheme: &str, after_slashes: &'a str) -> (&'a str, &'a str) {
    let end = after_slashes.find(['/', '?', '#']).unwrap_or(after_slashes.len());
    let (authority, path) = after_slashes.split_at(end);
    let default_port = if scheme == "https" { ":443" } else { ":80" };
    (authority.strip_suffix(default_port).unwrap_or(authority), path)
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(endpoint: &str, expected: Option<&str>) {
        let found = super::same_origin_reference("https://example.com/a/sse", endpoint);
        assert_eq!(found.as_deref(), expected);
    }

    #[test]
    fn the_servers_own_origin_is_accepted_however_it_is_spelled() {
        check("/post?at=12:30", Some("/post?at=12:30"));
        check("?sessionId=1", Some("?sessionId=1"));
        check("HTTPS://Example.com:443/post?s=1", Some("/./post?s=1"));
        check("//example.com//other.example/", Some("/.//other.example/"));
    }

    #[test]
    fn any_other_origin_is_refused() {
        for endpoint in [
            "http://example.com/post",
            "https://example.com:8443/post",
            "https://example.com@other.example/",
            "//other.example/post",
            "/\\other.example/post",
            "/\t/other.example/post",
            "",
        ] {
            check(endpoint, None);
        }
    }
}
