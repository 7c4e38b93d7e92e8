//! Everything that a client has received, on any of its streams, in order.

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::sync::watch;

use super::events::{Events, is_stream, unbatch};
use crate::in_time;

#[derive(Clone, Default)]
pub(super) struct Inbox(watch::Sender<Vec<Letter>>);

struct Letter {
    /// A message, or why the response to a POST ended.
    content: Result<Value, String>,
    /// The request on whose HTTP response this came.
    via: Option<Value>,
    taken: bool,
}

impl Inbox {
    fn put(&self, content: Result<Value, String>, via: Option<&Value>) {
        self.0.send_modify(|letters| {
            letters.push(Letter { content, via: via.cloned(), taken: false })
        });
    }

    pub async fn fill_from(self, mut events: Events, via: Option<Value>) {
        while let Some(event) = events.read().await {
            for message in event.message().into_iter().flat_map(unbatch) {
                self.put(Ok(message), via.as_ref());
            }
        }
    }

    /// Sends the request with this id and files whatever its HTTP response holds.
    pub async fn exchange(self, request: RequestBuilder, id: Value, answered_elsewhere: bool) {
        let end = match request.send().await {
            Err(error) => format!("{error:?}"),
            Ok(response) if answered_elsewhere && response.status().is_success() => return,
            Ok(response) if is_stream(response.headers()) => {
                self.clone().fill_from(Events::new(response), Some(id.clone())).await;
                "the stream ended".into()
            }
            Ok(response) => {
                let (status, body) = (response.status(), response.text().await.unwrap_or_default());
                if let Ok(message) = serde_json::from_str(&body) {
                    self.put(Ok(message), Some(&id));
                }
                format!("{status} {body:.2000}")
            }
        };
        self.put(Err(end), Some(&id));
    }

    pub fn messages(&self) -> Vec<Value> {
        self.0.borrow().iter().filter_map(|letter| letter.content.clone().ok()).collect()
    }

    pub async fn take_message(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.take(what, |letter| letter.content.as_ref().is_ok_and(&wanted)).await.unwrap()
    }

    /// The response to a request: the one on its own HTTP response, or the one with its id on a shared stream.
    pub async fn take_response(&self, id: &Value) -> Result<Value, String> {
        self.take(&format!("request {id} is answered"), |letter| {
            match (&letter.content, &letter.via) {
                (Ok(message), _) if message.get("method").is_some() => false,
                (_, Some(via)) => via == id,
                (content, None) => content.as_ref().is_ok_and(|message| message["id"] == *id),
            }
        })
        .await
    }

    /// Forgets how an earlier request with this id ended, so that the id can be used again.
    pub fn reuse(&self, id: &Value) {
        self.0.send_modify(|letters| {
            letters.retain(|letter| letter.content.is_ok() || letter.via.as_ref() != Some(id))
        });
    }

    async fn take(&self, what: &str, wanted: impl Fn(&Letter) -> bool) -> Result<Value, String> {
        let mut changes = self.0.subscribe();
        in_time(what, async {
            loop {
                let mut found = None;
                self.0.send_if_modified(|letters| {
                    if let Some(letter) =
                        letters.iter_mut().find(|letter| !letter.taken && wanted(letter))
                    {
                        letter.taken = true;
                        found = Some(letter.content.clone());
                    }
                    false
                });
                match found {
                    Some(content) => return content,
                    None => changes.changed().await.unwrap(),
                }
            }
        })
        .await
    }
}
