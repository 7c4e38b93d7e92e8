use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::broker::{Availability, Broker, Entrance, ModernRequest};
use crate::protocol::modern::ClientMeta;
use crate::protocol::{Object, code};
use crate::upstream::Failure;

type Diary = Arc<Mutex<Vec<String>>>;

/// A filter that sends every call to this tool, or refuses it if it has none.
struct Redirect(Option<&'static str>, Diary);

#[async_trait::async_trait]
impl Filter for Redirect {
    async fn call(&self, _: &Visit, params: &mut Object) -> Result<(), RpcError> {
        self.1.lock().push(format!("call {}", params.str("name").unwrap()));
        params.set("name", self.0.ok_or_else(|| RpcError::new(code::PLUGIN_FAULT, "no"))?);
        Ok(())
    }

    async fn result(&self, _: &Visit, _: &Object, _: &mut Outcome) -> Result<(), RpcError> {
        self.1.lock().push(format!("result for {}", self.0.unwrap()));
        Ok(())
    }
}

impl Filters for Chain {
    fn chain_for(&self, _: &Description) -> Result<Option<Chain>, RpcError> {
        Ok(Some(self.clone()))
    }
}

/// Calls `tool` through the aggregate. A call that gets through finds its server unavailable.
async fn check(tool: &str, redirects: &[Option<&'static str>], code: i64, expected: &[&str]) {
    let (broker, diary) = (Broker::new(1, Duration::MAX), Diary::default());
    let settings = json!({"toolPolicy": {"deny": ["wipe"], "rename": {"read": "look"}}});
    let route = broker.route("disk", "disk", &serde_json::from_value(settings).unwrap());
    route.set(Availability::Unavailable(Failure::Unavailable("off".into())));
    let filter = |to: &Option<_>| Arc::new(Redirect(*to, diary.clone())) as Arc<dyn Filter>;
    broker.filter_with(Arc::new(Chain::from_iter(redirects.iter().map(filter))));

    let (caller, mut params) = (Caller::new("a", "default"), Object::default().with("name", tool));
    ClientMeta::new(Json::literal("{}"), None).stamp(&mut params);
    let entrance = broker.find(Entrance::Aggregate, &caller).unwrap();
    let call = ModernRequest::new(caller, Request::new(method::CALL_TOOL, params), None).unwrap();
    assert_eq!(call.serve(entrance, Arc::default()).await.outcome.unwrap_err().code(), code);
    assert_eq!(*diary.lock(), expected);
}

#[tokio::test]
async fn filters_see_the_servers_name_in_order_and_the_result_in_reverse() {
    let expected = ["call read", "call a", "result for b", "result for a"];
    check("disk-look", &[Some("a"), Some("b")], code::UNAVAILABLE, &expected).await;
}

#[tokio::test]
async fn a_filter_cannot_lead_to_or_from_a_denied_tool() {
    check("disk-look", &[Some("wipe"), Some("b")], code::REFUSED, &["call read"]).await;
    check("disk-wipe", &[Some("a")], code::REFUSED, &[]).await;
}

#[tokio::test]
async fn a_refusal_ends_the_chain() {
    check("disk-look", &[None, Some("b")], code::PLUGIN_FAULT, &["call read"]).await;
}
