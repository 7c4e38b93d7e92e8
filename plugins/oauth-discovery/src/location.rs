//! Well-known URLs, and which resource a URL belongs to.

use std::net::IpAddr;

use http::Uri;

/// A URL without its user, query, fragment, default port or final slash.
pub struct Location {
    pub origin: String,
    host: String,
    path: String,
    had_final_slash: bool,
}

impl Location {
    pub fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let scheme = uri.scheme_str()?.to_ascii_lowercase();
        let port = match (scheme.as_str(), uri.port_u16()) {
            ("https", Some(443)) | ("http", Some(80)) | (_, None) => String::new(),
            (_, Some(port)) => format!(":{port}"),
        };
        let host = uri.host()?.to_ascii_lowercase();
        let origin = format!("{scheme}://{host}{port}");
        let path = uri.path().trim_end_matches('/').to_owned();
        let had_final_slash = !path.is_empty() && path != uri.path();
        Some(Self { origin, host, path, had_final_slash })
    }

    pub fn canonical(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    pub fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// Whether this is `resource` or lies below it.
    pub fn is_within(&self, resource: &Self) -> bool {
        let below = self.path.strip_prefix(&resource.path);
        self.origin == resource.origin
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    }

    /// Where a server's protected resource metadata may be, in the order to try.
    pub fn resource_metadata_urls(&self) -> Vec<String> {
        let root = format!("{}/.well-known/oauth-protected-resource", self.origin);
        let (path, slash) = (&self.path, if self.had_final_slash { "/" } else { "" });
        let mut urls = vec![format!("{root}{path}{slash}"), format!("{root}{path}"), root];
        urls.dedup();
        urls
    }

    /// Where an issuer's metadata may be, in the order to try.
    pub fn issuer_metadata_urls(&self) -> Vec<String> {
        let Self { origin, path, .. } = self;
        let mut urls = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        urls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Location {
        Location::parse(url).unwrap()
    }

    #[test]
    fn the_canonical_form_holds_no_secret_part() {
        let url = "HTTPS://me:pw@A.example:443/Mcp/?key=1#x";
        assert_eq!(at(url).canonical(), "https://a.example/Mcp");
        assert_eq!(at("http://[::1]:8080").canonical(), "http://[::1]:8080");
    }

    #[test]
    fn metadata_is_sought_with_a_paths_final_slash_first() {
        let root = "https://a.example/.well-known/oauth-protected-resource";
        assert_eq!(at("https://a.example/").resource_metadata_urls(), [root]);
        assert_eq!(
            at("https://a.example/mcp/?key=1").resource_metadata_urls(),
            ["/mcp/", "/mcp", ""].map(|path| format!("{root}{path}"))
        );
    }

    #[test]
    fn a_resource_covers_only_its_own_paths() {
        let server = at("https://a.example/team/mcp");
        for resource in
            ["https://a.example", "https://a.example/team/", "https://a.example/team/mcp"]
        {
            assert!(server.is_within(&at(resource)), "{resource}");
        }
        for resource in [
            "https://a.example/te",
            "https://a.example:444",
            "http://a.example",
            "https://b.example/team/mcp",
        ] {
            assert!(!server.is_within(&at(resource)), "{resource}");
        }
    }
}
