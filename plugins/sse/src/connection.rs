//! The stream, which is the session, and the POSTs beside it.

use std::collections::BTreeSet;

use mcpbay_sdk::transport::sse::EventStream;
use mcpbay_sdk::transport::{
    Action, Channel, Chunk, Ending, Event, Failure, Head, Outgoing, Peer, Piece, Purpose, Request,
    Transport,
};

use crate::endpoint::same_origin_reference;

const STREAM: Channel = 1;

pub struct Connection {
    url: String,
    events: EventStream,
    endpoint: Option<String>,
    last_channel: Channel,
    /// The POSTs that nothing may overtake, until they are accepted.
    awaited: BTreeSet<Channel>,
}

impl Transport for Connection {
    fn open(peer: Peer, actions: &mut Vec<Action>) -> Result<Self, String> {
        let url = peer.url.ok_or("it serves URLs, not commands")?;
        if peer.saved.is_some() {
            return Err("the session ended with its stream".to_owned());
        }
        let headers = vec![("accept".to_owned(), "text/event-stream".to_owned())];
        let (method, body) = ("GET".to_owned(), Vec::new());
        actions.extend([
            Action::Save(Vec::new()),
            Action::Pause,
            Action::Request(Request {
                channel: STREAM,
                call: None,
                method,
                target: None,
                headers,
                body,
            }),
        ]);
        let (events, awaited) = (EventStream::default(), BTreeSet::new());
        Ok(Self { url, events, endpoint: None, last_channel: STREAM, awaited })
    }

    fn handle(&mut self, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Send(message) => self.post(message, actions),
            Event::Response(head) if head.channel == STREAM => check_stream(&head, actions),
            Event::Response(head) => {
                self.release(head.channel, actions);
                check_post(&head, actions);
            }
            Event::Data(chunk) if chunk.channel == STREAM => self.read(&chunk, actions),
            Event::End(Ending { channel: STREAM, error, .. }) => {
                let cause = error.map(|error| format!(" ({error})")).unwrap_or_default();
                let reason = format!("its event stream ended{cause}; calls in flight may have run");
                actions.push(Action::HangUp(Failure::new(reason)));
            }
            Event::End(ending) => self.release(ending.channel, actions),
            Event::Unreadable(_) => {
                actions.push(Action::Log("sent something that is not JSON-RPC".into()))
            }
            Event::Data(_) | Event::Timer(_) | Event::Close => {}
        }
    }
}

impl Connection {
    fn post(&mut self, message: Outgoing, actions: &mut Vec<Action>) {
        self.last_channel = self.last_channel.checked_add(1).unwrap_or(STREAM + 1);
        let call = if let Purpose::Request(call) = message.purpose { Some(call) } else { None };
        if message.purpose == Purpose::Initialized {
            self.awaited.insert(self.last_channel);
            actions.push(Action::Pause);
        }
        let mut headers = message.headers;
        headers.push(("content-type".to_owned(), "application/json".to_owned()));
        actions.push(Action::Request(Request {
            channel: self.last_channel,
            call,
            method: "POST".to_owned(),
            target: self.endpoint.clone(),
            headers,
            body: vec![Piece::input(0..message.body.len())],
        }));
    }

    fn release(&mut self, channel: Channel, actions: &mut Vec<Action>) {
        if self.awaited.remove(&channel) {
            actions.push(Action::Resume);
        }
    }

    fn read(&mut self, chunk: &Chunk, actions: &mut Vec<Action>) {
        let named = self.events.read(STREAM, &chunk.bytes, actions);
        for event in named.iter().filter(|event| event.name == "endpoint") {
            self.endpoint = same_origin_reference(&self.url, &event.data);
            actions.push(match self.endpoint {
                Some(_) => Action::Resume,
                None => Action::HangUp(Failure::new(
                    "its `endpoint` event names another origin, which would get its credentials; \
                     configure the URL by which the server knows itself",
                )),
            });
        }
    }
}

fn check_stream(head: &Head, actions: &mut Vec<Action>) {
    let mut failure = Failure::refused(head.status, Vec::new());
    if head.is_success() {
        if head.has_media_type("text/event-stream") {
            return;
        }
        failure.reason += ", but not with an event stream";
    }
    actions.push(Action::HangUp(failure));
}

fn check_post(head: &Head, actions: &mut Vec<Action>) {
    match (head.status, head.call) {
        (200..=299, _) => {}
        (404, call) => actions.push(Action::Expire(call)),
        (status, Some(call)) => {
            actions.push(Action::Fail((call, Failure::refused(status, Vec::new()))))
        }
        (_, None) => {}
    }
}
