//! Calls into auth plugins. Each call has a fresh instance, so no token outlives it.

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker};

use super::sandbox::{Limits, Sandbox, State};
use super::{Fault, Plugin};

mod bindings {
    wasmtime::component::bindgen!({
        world: "auth",
        imports: { "mcpbay:plugin/http.fetch": async },
        exports: { default: async },
        additional_derives: [PartialEq, serde::Serialize, serde::Deserialize],
    });
}

use bindings::exports::mcpbay::plugin::credentials::Guest;
pub use bindings::exports::mcpbay::plugin::credentials::{
    Applicant, Challenge, Client, ClientAuth, Method, Provider, ReadyHeaders, Server,
};
pub use bindings::mcpbay::plugin::http::{Failure, Request, Response};
use bindings::mcpbay::plugin::{http, signing};

const MAX_REQUESTS: u32 = 32;

/// What one server's auth plugins may ask of the host.
#[async_trait::async_trait]
pub trait Services: Send + Sync {
    async fn fetch(&self, request: Request) -> Result<Response, Failure>;

    fn sign_jwt(&self, claims: &str) -> Result<String, Failure>;
}

/// What the imports of the auth world need while a call runs.
#[derive(Default)]
pub struct Imports {
    services: Option<Arc<dyn Services>>,
    requests: u32,
}

/// An instance that is good for one call.
pub struct Instance {
    sandbox: Sandbox,
    exports: Guest,
    server: Server,
}

impl Instance {
    pub async fn new(
        plugin: &Arc<Plugin>,
        server: Server,
        services: Arc<dyn Services>,
    ) -> Result<Self, Fault> {
        let (mut sandbox, exports) = Sandbox::new(plugin, Limits::default(), |store, found| {
            bindings::Auth::new(store, found)
        })
        .await?;
        sandbox.store.data_mut().auth.services = Some(services);
        Ok(Self { sandbox, exports: exports.mcpbay_plugin_credentials().clone(), server })
    }

    pub async fn discover(
        self,
        challenge: Option<&Challenge>,
        previous: Option<&Provider>,
    ) -> Result<Option<Method>, Failure> {
        let Self { mut sandbox, exports, server } = self;
        sandbox.call(|store| exports.call_discover(store, &server, challenge, previous)).await?
    }

    pub async fn choose_client(
        self,
        provider: &Provider,
        applicant: &Applicant,
    ) -> Result<Option<Client>, Failure> {
        let Self { mut sandbox, exports, server } = self;
        sandbox
            .call(|store| exports.call_choose_client(store, &server, provider, applicant))
            .await?
    }

    pub async fn adjust_token_request(
        self,
        provider: &Provider,
        request: &Request,
    ) -> Result<Request, Failure> {
        let Self { mut sandbox, exports, server } = self;
        sandbox
            .call(|store| exports.call_adjust_token_request(store, &server, provider, request))
            .await?
    }

    pub async fn adjust_token_response(
        self,
        provider: &Provider,
        response: &Response,
    ) -> Result<Response, Failure> {
        let Self { mut sandbox, exports, server } = self;
        sandbox
            .call(|store| exports.call_adjust_token_response(store, &server, provider, response))
            .await?
    }
}

impl Failure {
    pub fn message(&self) -> &str {
        let (Self::Refused(message) | Self::Unavailable(message)) = self;
        message
    }
}

/// A broken plugin says nothing about a login, which must outlast it.
impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(fault.to_string())
    }
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    http::add_to_linker::<_, HasSelf<Imports>>(linker, |state| &mut state.auth)?;
    signing::add_to_linker::<_, HasSelf<Imports>>(linker, |state| &mut state.auth)
}

impl Imports {
    fn services(&self) -> Result<&dyn Services, Failure> {
        let refusal = || Failure::Refused("only a call into an auth plugin may do this".into());
        self.services.as_deref().ok_or_else(refusal)
    }
}

impl http::Host for Imports {
    async fn fetch(&mut self, request: Request) -> Result<Response, Failure> {
        if self.requests == MAX_REQUESTS {
            return Err(Failure::Refused(format!("a call may make {MAX_REQUESTS} requests")));
        }
        self.requests += 1;
        self.services()?.fetch(request).await
    }
}

impl signing::Host for Imports {
    fn sign_jwt(&mut self, claims: String) -> Result<String, Failure> {
        self.services()?.sign_jwt(&claims)
    }
}
