//! Calls into auth plugins. Each call has a fresh instance, so no token outlives it.

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker};

use super::sandbox::{Limits, Sandbox, State};
use super::{Fault, Plugin};

pub(super) mod bindings {
    wasmtime::component::bindgen!({
        world: "auth",
        with: { "mcpbay:plugin/http": crate::plugin::host_calls::http },
        exports: { default: async },
        additional_derives: [PartialEq, serde::Serialize, serde::Deserialize],
    });
}

use bindings::exports::mcpbay::plugin::credentials::Guest;
pub use bindings::exports::mcpbay::plugin::credentials::{
    Applicant, Challenge, Client, ClientAuth, Method, Provider, ReadyHeaders, Server,
};
use bindings::mcpbay::plugin::signing;

pub use super::host_calls::http::{Failure, Request, Response};

/// What one server's auth plugins may ask of the host.
#[async_trait::async_trait]
pub trait Services: Send + Sync {
    async fn fetch(&self, request: Request) -> Result<Response, Failure>;

    fn sign_jwt(&self, claims: &str) -> Result<String, Failure>;
}

/// What the imports of the auth world need while a call runs.
#[derive(Default)]
pub struct Imports {
    pub(super) services: Option<Arc<dyn Services>>,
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
        let (mut sandbox, exports) = instantiate(plugin).await?;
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

pub(super) async fn instantiate(plugin: &Arc<Plugin>) -> Result<(Sandbox, bindings::Auth), Fault> {
    Sandbox::new(plugin, Limits::default(), |store, found| bindings::Auth::new(store, found)).await
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    signing::add_to_linker::<_, HasSelf<Imports>>(linker, |state| &mut state.auth)
}

impl Imports {
    fn services(&self) -> Result<&dyn Services, Failure> {
        let refusal = || Failure::Refused("only a call into an auth plugin may do this".into());
        self.services.as_deref().ok_or_else(refusal)
    }
}

impl signing::Host for Imports {
    fn sign_jwt(&mut self, claims: String) -> Result<String, Failure> {
        self.services()?.sign_jwt(&claims)
    }
}
