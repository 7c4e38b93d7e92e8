//! The four lists that a server offers.

use serde::{Deserialize, Serialize};

use super::{Json, Object};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];
    /// Those with a change notification of their own.
    pub const ANNOUNCED: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    pub fn asked_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    pub fn changed_by(method: &str) -> Option<Self> {
        Self::ANNOUNCED.into_iter().find(|list| list.change_notification() == method)
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of a result that holds the items.
    pub fn member(self) -> &'static str {
        match self {
            Self::Templates => "resourceTemplates",
            other => other.capability(),
        }
    }

    /// The member that tells an item from the others.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    /// The server capability that offers the list.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }

    pub fn change_notification(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
        }
    }

    /// The lists whose changes a `subscriptions/listen` filter asks for.
    pub fn wanted_by(filter: &Object) -> Vec<Self> {
        let is_wanted =
            |list: &Self| filter.get(list.filter_key()).and_then(Json::read) == Some(true);
        Self::ANNOUNCED.into_iter().filter(is_wanted).collect()
    }

    /// The filter that asks for the changes of `lists`.
    pub fn filter_for(lists: impl IntoIterator<Item = Self>) -> Object {
        let add = |filter: Object, list: Self| filter.with(list.filter_key(), Json::of(true));
        lists.into_iter().fold(Object::default(), add)
    }

    fn filter_key(self) -> &'static str {
        match self {
            Self::Tools => "toolsListChanged",
            Self::Prompts => "promptsListChanged",
            Self::Resources | Self::Templates => "resourcesListChanged",
        }
    }
}
