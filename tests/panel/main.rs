//! The web panel, in a real browser.

mod lint;
mod public_url;
mod sign_in;
mod walks;

use std::path::PathBuf;

/// Playwright, axe-core and TypeScript.
fn packages() -> PathBuf {
    mcpbay_tests::tools::npm_set("tests/panel/fixtures/panel-browser")
}
