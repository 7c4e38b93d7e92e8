//! What each operation does. Only one runs on a server at a time.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::entry::{Entry, Phase};
use super::records::{HISTORIES, History, SERVERS, Wish};
use super::version::{Code, Version};
use super::{Action, Catalog, Operation, Refusal};
use crate::definition::{Definition, Target};
use crate::runtime::Install;
use crate::store::Batch;
use crate::upstream::Failure;

pub(super) struct Turn<'a> {
    pub catalog: &'a Catalog,
    pub entry: &'a Entry,
    /// Ends the slow parts, downloads and handshakes, when later work makes them pointless.
    pub superseded: &'a CancellationToken,
}

type Outcome = Result<(), Refusal>;

impl Turn<'_> {
    pub async fn perform(&self, operation: Operation) -> Outcome {
        let Wish { definition, installed } = self.entry.wish();
        let switched =
            |enabled| Wish { definition: Definition { enabled, ..definition.clone() }, installed };
        match operation {
            Operation::Start => self.start(true).await,
            Operation::Act(Action::Install) => {
                self.want(Wish { definition, installed: true }).await
            }
            Operation::Act(Action::Uninstall) => {
                self.want(Wish { definition, installed: false }).await
            }
            Operation::Act(Action::Enable) => self.want(switched(true)).await,
            Operation::Act(Action::Disable) => self.want(switched(false)).await,
            Operation::Edit(definition) => {
                self.want(Wish { definition: *definition, installed }).await
            }
            Operation::EditAgain => {
                let definition = self.entry.in_file().unwrap_or(definition);
                self.want(Wish { definition, installed }).await
            }
            Operation::Act(Action::Restart) => {
                self.check_served()?;
                self.restart().await
            }
            Operation::Refresh => self.restart().await,
            Operation::Act(Action::Upgrade) => self.upgrade().await,
            Operation::Act(Action::Rollback) => self.roll_back().await,
            Operation::Leave => {
                self.stop(Phase::Off).await;
                self.remove();
                Ok(())
            }
            Operation::Purge { with_data } => {
                // Tokens can be revoked only while the version that uses them lives.
                let _version = match (self.entry.version(), &definition.target) {
                    (None, Target::Remote(_)) => {
                        self.catalog.build(self.entry, &definition, Code::Like(None)).await.ok()
                    }
                    (version, _) => version,
                };
                self.want(Wish { definition, installed: false }).await?;
                self.catalog.erase(&self.entry.id, self.entry.name(), with_data).await?;
                self.remove();
                Ok(())
            }
        }
    }

    /// Makes the server what `wish` says, without ever putting a broken one for one that works.
    async fn want(&self, wish: Wish) -> Outcome {
        let history = self.entry.history();
        if !(wish.should_serve() && self.entry.works()) {
            self.save(&wish, history).await?;
            return self.restart().await;
        }
        if wish.definition == self.entry.wish().definition {
            return Ok(());
        }
        let candidate =
            self.try_beside(&wish.definition, Code::Like(history.current.as_ref())).await?;
        let history = history.after_install(candidate.install.clone());
        self.switch_to(candidate, &wish, history).await
    }

    /// A served file's newest definition is used even if it failed beside the old one, since the
    /// two may need the same port or lock.
    async fn restart(&self) -> Outcome {
        if let Some(definition) = self.entry.in_file()
            && definition != self.entry.wish().definition
        {
            self.save(&Wish { definition, installed: true }, self.entry.history()).await?;
        }
        let should_serve = self.entry.wish().should_serve();
        self.stop(if should_serve { Phase::Preparing } else { Phase::Off }).await;
        self.start(false).await
    }

    /// Starts a server of which no version runs. A failure goes into its status.
    async fn start(&self, may_trust_memory: bool) -> Outcome {
        let (wish, history) = (self.entry.wish(), self.entry.history());
        if !self.entry.is_preparing() {
            return Ok(());
        }
        let code = Code::Like(history.current.as_ref());
        let built = self.unless_superseded(self.catalog.build(self.entry, &wish.definition, code));
        let version = match built.await? {
            Ok(version) => version,
            Err(error) => {
                self.entry.fail(&error);
                return Ok(());
            }
        };
        let new_history = history.clone().after_install(version.install.clone());
        // Locked code is given up only for code that works, so that undoing an edit finds it again.
        let drops_code = history.installs().any(|old| old.locked && !new_history.holds(old));
        if drops_code && version.install.is_some() {
            match self.try_out(&version).await? {
                Ok(()) => return self.switch_to(version, &wish, new_history).await,
                Err(failure) => self.entry.fail(&failure.into()),
            }
            return Ok(());
        }
        if new_history != history
            && let Err(refusal) = self.save(&wish, new_history.clone()).await
        {
            self.entry.fail(&refusal.into());
            return Ok(());
        }
        self.entry.enter(Phase::Live(version.clone()));
        if !(may_trust_memory && version.server.is_remembered())
            && let Err(failure) = self.unless_superseded(self.catalog.verify(&version)).await?
            && version.status().1.is_none()
        {
            // It made the handshake, and so may yet serve calls.
            let failure = self.entry.describe(&failure);
            tracing::warn!("server `{}` gave no lists: {failure}", self.entry.name());
        }
        self.entry.report();
        if drops_code {
            self.prune().await;
        }
        Ok(())
    }

    async fn upgrade(&self) -> Outcome {
        self.check_served()?;
        let (wish, history) = (self.entry.wish(), self.entry.history());
        let Some(current) = history.current.clone().filter(|current| current.locked) else {
            return Err(
                self.conflict("has no package or image installed to upgrade; restart it instead")
            );
        };
        let candidate = self.try_beside(&wish.definition, Code::NewerThan(&current)).await?;
        let is_same =
            |new: &Install| (&new.versions, &new.image) == (&current.versions, &current.image);
        if candidate.install.as_ref().is_some_and(is_same) && self.entry.works() {
            self.entry.log.write("it is up to date");
            self.discard(&candidate).await;
            return Ok(());
        }
        let history =
            History { current: candidate.install.clone(), previous: Some(current), ..history };
        self.switch_to(candidate, &wish, history).await
    }

    async fn roll_back(&self) -> Outcome {
        self.check_served()?;
        let (wish, history) = (self.entry.wish(), self.entry.history());
        let Some(previous) = &history.previous else {
            return Err(self.conflict("has no earlier install; one is kept after each upgrade"));
        };
        let candidate = self.try_beside(&wish.definition, Code::Like(Some(previous))).await?;
        if candidate.install.as_ref().is_none_or(|install| install.id != previous.id) {
            self.discard(&candidate).await;
            return Err(self.conflict("has lost its earlier install; edit it to name that version"));
        }
        let history =
            History { current: candidate.install.clone(), previous: history.current, ..history };
        self.switch_to(candidate, &wish, history).await
    }

    /// Builds a version and makes its handshake, while the present one serves on.
    async fn try_beside(
        &self,
        definition: &Definition,
        code: Code<'_>,
    ) -> Result<Arc<Version>, Refusal> {
        let unchanged = |cause: String| {
            let name = self.entry.name();
            Refusal::Failed(format!(
                "server `{name}` stays as it was, since the new version failed: {cause}"
            ))
        };
        let built =
            self.unless_superseded(self.catalog.build(self.entry, definition, code)).await?;
        let candidate = built.map_err(|error| unchanged(self.entry.describe(&error)))?;
        self.try_out(&candidate)
            .await?
            .map_err(|failure| unchanged(self.entry.describe(&failure)))?;
        Ok(candidate)
    }

    /// Makes the handshake with a version that gets no calls yet, and discards it unless it passes.
    async fn try_out(&self, candidate: &Version) -> Result<Result<(), Failure>, Refusal> {
        let verified = self.unless_superseded(self.catalog.verify(candidate)).await;
        if !matches!(verified, Ok(Ok(()))) {
            self.discard(candidate).await;
        }
        verified
    }

    async fn switch_to(&self, candidate: Arc<Version>, wish: &Wish, history: History) -> Outcome {
        if let Err(refusal) = self.save(wish, history).await {
            self.discard(&candidate).await;
            return Err(refusal);
        }
        if let Some(old) = self.entry.enter(Phase::Live(candidate)) {
            old.server.stop().await;
        }
        self.entry.report();
        self.prune().await;
        Ok(())
    }

    async fn discard(&self, candidate: &Version) {
        candidate.server.stop().await;
        self.prune().await;
    }

    async fn stop(&self, next: Phase) {
        if let Some(old) = self.entry.enter(next) {
            old.server.stop().await;
        }
    }

    async fn save(&self, wish: &Wish, history: History) -> Outcome {
        let history = History { name: wish.definition.name.clone(), ..history };
        let mut batch = Batch::default();
        batch.put(&HISTORIES, &self.entry.id, &history)?;
        if self.entry.file.is_none() {
            batch.put(&SERVERS, &self.entry.id, wish)?;
        }
        let naming = self.catalog.naming.lock().await;
        self.catalog.check_free(self.entry, &wish.definition, &naming)?;
        self.catalog.store.commit(batch).await?;
        self.entry.update(wish.clone(), history);
        Ok(())
    }

    async fn prune(&self) {
        let history = self.entry.history();
        let keep = Vec::from_iter(history.installs());
        if let Err(error) = self.catalog.runtimes.prune(&self.entry.id, &keep).await {
            tracing::warn!("server `{}`: cannot delete its old code: {error:#}", self.entry.name());
        }
    }

    fn remove(&self) {
        self.entry.withdraw();
        self.catalog.entries.write().remove(&self.entry.id);
    }

    fn check_served(&self) -> Outcome {
        let (Wish { definition, installed }, id) = (self.entry.wish(), &self.entry.id);
        match (definition.enabled, &self.entry.file) {
            (false, Some(file)) => {
                Err(self.conflict(&format!("is disabled in {file:?}; enable it there")))
            }
            (false, None) => {
                Err(self.conflict(&format!("is disabled; run `mcpbay server enable {id}`")))
            }
            _ if installed => Ok(()),
            _ => Err(self.conflict(&format!("is not installed; run `mcpbay server install {id}`"))),
        }
    }

    async fn unless_superseded<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let done = self.superseded.run_until_cancelled(Box::pin(work)).await;
        done.ok_or_else(|| self.conflict("was given other work meanwhile, or the host is stopping"))
    }

    fn conflict(&self, problem: &str) -> Refusal {
        Refusal::Conflict(format!("server `{}` {problem}", self.entry.name()))
    }
}
