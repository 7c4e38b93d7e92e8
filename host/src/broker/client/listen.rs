//! `subscriptions/listen`. It outlasts its server's restarts, since clients do not listen again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::legacy::refuse;
use super::modern::{refuse_modern_ask, tag};
use super::{Ending, ModernRequest};
use crate::broker::instance::{Bound, Exchange, Listener, Seated};
use crate::broker::{Outbox, Route};
use crate::protocol::{Era, Json, List, Notification, Object, code, method, modern};
use crate::upstream::{CallEvent, Failure};

const MAX_RESOURCES: usize = 4096;
const REOPEN_PAUSE: Duration = Duration::from_millis(100);

/// Passes the subscription on to a modern server, and again whenever its connection is replaced.
pub async fn relay(
    listen: ModernRequest,
    route: &Route,
    mut bound: Bound,
    outbox: &Outbox,
) -> Ending {
    let (id, mut is_acknowledged) = (Some(&listen.request.id), false);
    loop {
        let (request, mut has_opened) = (listen.request.clone(), false);
        let mut exchange =
            Exchange::new(&bound.instance, &listen.client(), request, Vec::new(), None);
        let failure: Failure = loop {
            match exchange.next(None).await {
                CallEvent::Notification(mut notification) => {
                    let is_acknowledgement = notification.method == method::ACKNOWLEDGED;
                    has_opened |= is_acknowledgement;
                    if !is_acknowledgement || !std::mem::replace(&mut is_acknowledged, true) {
                        tag(&mut notification.params, id);
                        outbox.push_notification(notification.encode());
                    }
                }
                CallEvent::Ask(ask) => refuse_modern_ask(ask),
                CallEvent::End(Err(failure)) => break failure,
                CallEvent::End(Ok(mut outcome)) => {
                    outcome.iter_mut().for_each(|result| tag(result, id));
                    return Ok(outcome);
                }
            }
        };
        drop(exchange);
        if !has_opened {
            return Err(failure);
        }
        tokio::time::sleep(REOPEN_PAUSE).await;
        bound = route.bind(&listen.client()).await?;
        if bound.handshake.era != Era::Modern {
            return Err(failure);
        }
    }
}

/// Serves the subscription from a legacy server's notifications.
pub async fn serve(
    listen: ModernRequest,
    route: &Route,
    mut bound: Bound,
    outbox: &Arc<Outbox>,
) -> Ending {
    let id = &listen.request.id;
    let Some(filter) = listen.request.params.object("notifications") else {
        return refuse(code::INVALID_PARAMS, "`notifications` must say what to listen for");
    };
    let is_wanted = |list: &List| filter.get(list.filter_key()).and_then(Json::read) == Some(true);
    let mut lists = Vec::from(List::ANNOUNCED);
    lists.retain(|list| is_wanted(list) && bound.handshake.announces_changes_to(*list));
    let uris: Option<BTreeSet<String>> = filter.get("resourceSubscriptions").and_then(Json::read);
    let mut uris = uris.filter(|_| bound.handshake.takes_subscriptions()).unwrap_or_default();
    if uris.len() > MAX_RESOURCES {
        return refuse(
            code::OVER_LIMIT,
            &format!("a subscription takes {MAX_RESOURCES} resources at most"),
        );
    }

    let listener = Listener::for_subscription(id.clone(), lists.clone(), outbox.clone());
    listener.uris.lock().clone_from(&uris);
    let mut seated = Seated::new(&bound.instance, &listener);
    let mut honoured = Object::default();
    lists.iter().for_each(|list| honoured.set(list.filter_key(), Json::of(true)));
    if !uris.is_empty() {
        let refusals = bound.instance.subscribe().await?;
        uris.retain(|uri| !refusals.contains_key(uri));
        listener.uris.lock().clone_from(&uris);
        honoured.set("resourceSubscriptions", Json::of(&uris));
    }
    let mut params = Object::default().with("notifications", honoured);
    tag(&mut params, Some(id));
    outbox.push(Notification::new(method::ACKNOWLEDGED, params).encode());
    listener.is_muted.store(false, Relaxed);

    loop {
        listener.reseated.notified().await;
        match route.bind(&listen.client()).await {
            Ok(next) if Arc::ptr_eq(&next.instance, &seated.instance) => {}
            Ok(next) if next.handshake.era == Era::Legacy => {
                seated = Seated::new(&next.instance, &listener);
                listener.announce_lists(&next.handshake);
                if !uris.is_empty() {
                    next.instance.subscribe().await?;
                }
                bound = next;
            }
            _ => break,
        }
    }
    let mut result = modern::dress_result(Object::default(), false, &bound.handshake.server_info);
    tag(&mut result, Some(id));
    Ok(Ok(result))
}
