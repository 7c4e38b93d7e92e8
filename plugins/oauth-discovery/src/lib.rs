//! The default auth plugin: OAuth as the MCP specification has it, and as real providers do it.

mod bearer; // What a `WWW-Authenticate` header asks for.
mod client; // Pre-registration, metadata documents and dynamic registration.
#[cfg(test)]
mod fuzz;
mod location; // Well-known URLs, and which resource a URL belongs to.
mod metadata; // Fetching and checking the two metadata documents.
mod provider; // Endpoints and scopes, from those documents.
mod quirks; // Where providers leave the specifications.
mod settings;

use mcpbay_sdk::auth::{Applicant, Auth, Challenge, Client, Method, Provider};
use mcpbay_sdk::auth::{Response, Result, Server};

use bearer::Bearer;
use settings::Settings;

struct Discovery;

impl Auth for Discovery {
    fn discover(
        server: &Server,
        challenge: Option<&Challenge>,
        previous: Option<&Provider>,
    ) -> Result<Option<Method>> {
        let Some(bearer) = challenge.map_or(Some(Bearer::default()), Bearer::read) else {
            return Ok(None);
        };
        let settings = Settings::of(server)?;
        let found = metadata::find(&server.url, &bearer, &settings)?;
        Ok(Some(Method::Oauth(provider::describe(found, &bearer, &settings, previous)?)))
    }

    fn choose_client(
        server: &Server,
        provider: &Provider,
        applicant: &Applicant,
    ) -> Result<Option<Client>> {
        client::choose(server, provider, applicant).map(Some)
    }

    fn adjust_token_response(_: &Server, _: &Provider, response: Response) -> Result<Response> {
        Ok(quirks::standard_token_response(response))
    }
}

mcpbay_sdk::export_auth!(Discovery);
