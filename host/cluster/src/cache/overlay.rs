//! One watched object with the writes that the watch has not shown yet laid over it.
//!
//! Writes to one object land in the order in which they were asked for. Each is shown to plugins
//! from when it is asked for until the watch shows its version, or until it fails.

use std::sync::Arc;

use crate::{DecodeError, Edit, Object};

/// Names whoever made a pending write, so that it can be withdrawn.
pub type WriterId = u64;

/// An object's `resourceVersion`, which rises with each change. 0 stands for one that is no number.
pub type ResourceVersion = u64;

#[derive(Default)]
pub(super) struct Overlaid {
    /// As the API server last showed it.
    pub seen: Option<Arc<Object>>,
    /// A later version than `seen`, which was read back after a write with an unknown outcome.
    ahead: Option<Arc<Object>>,
    /// `ahead`, or else `seen`, with `pending` applied.
    pub view: Option<Arc<Object>>,
    /// Oldest first.
    pending: Vec<PendingWrite>,
}

struct PendingWrite {
    writer: WriterId,
    /// None once the watch has shown the object come or go, so that only the answer is awaited.
    edit: Option<Edit>,
    /// The version that it gave the object. None until the API server has answered.
    landed_as: Option<ResourceVersion>,
}

impl PendingWrite {
    fn creates(&self) -> bool {
        matches!(self.edit, Some(Edit::Create(_)))
    }
}

impl Overlaid {
    pub fn is_empty(&self) -> bool {
        self.seen.is_none() && self.ahead.is_none() && self.pending.is_empty()
    }

    /// Takes what the watch shows: a new version, or that the object is gone.
    pub fn see(&mut self, object: Option<Object>) {
        match (&self.seen, &object) {
            (_, None) => {
                for write in self.pending.iter_mut().take_while(|write| !write.creates()) {
                    write.edit = None;
                }
            }
            (None, Some(_)) => {
                if let Some(creation) = self.pending.iter_mut().find(|write| write.creates()) {
                    creation.edit = None;
                }
            }
            (Some(_), Some(_)) => {}
        }
        let is_overtaken = |ahead: &mut Arc<Object>| {
            object
                .as_ref()
                .is_none_or(|seen| seen.resource_version() >= ahead.resource_version())
        };
        self.ahead.take_if(is_overtaken);
        self.seen = object.map(Arc::new);
        self.drop_shown(0);
        self.update_view();
    }

    /// Shows a version until the watch has caught up with it. Returns whether it is news.
    pub fn see_ahead(&mut self, object: Object) -> bool {
        let is_news = Some(object.resource_version()) > self.base().map(|it| it.resource_version());
        if is_news {
            self.ahead = Some(Arc::new(object));
            self.drop_shown(1);
            self.update_view();
        }
        is_news
    }

    /// The latest version that the API server has shown in full.
    fn base(&self) -> Option<&Arc<Object>> {
        self.ahead.as_ref().or(self.seen.as_ref())
    }

    pub fn add_write(&mut self, writer: WriterId, edit: Edit) -> Result<(), DecodeError> {
        self.view = edit.apply(self.view.as_ref())?;
        self.pending.push(PendingWrite {
            writer,
            edit: Some(edit),
            landed_as: None,
        });
        Ok(())
    }

    /// Takes the answer to the writer's oldest open write. Returns whether the view may have changed.
    pub fn land_write(&mut self, writer: WriterId, version: ResourceVersion) -> bool {
        let is_open =
            |write: &&mut PendingWrite| write.writer == writer && write.landed_as.is_none();
        if let Some(write) = self.pending.iter_mut().find(is_open) {
            write.landed_as = Some(version);
        }
        // The watch may have been quicker than the answer.
        self.shorten(|this| this.drop_shown(1))
    }

    /// Returns whether the writer had a write to withdraw. One that has landed stays until it is seen.
    pub fn withdraw_writes(&mut self, writer: WriterId) -> bool {
        let stays = |write: &PendingWrite| write.writer != writer || write.landed_as > Some(0);
        self.shorten(|this| this.pending.retain(stays))
    }

    /// Drops the writes that have landed, if a list lacks the object. It may have come and gone
    /// while nobody watched. Returns whether there were any.
    pub fn forget_landed(&mut self) -> bool {
        let was_ahead = self.ahead.take().is_some();
        if was_ahead {
            self.update_view();
        }
        self.shorten(|this| this.pending.retain(|write| write.landed_as.is_none())) || was_ahead
    }

    /// Treats every write as seen, for a simulation, in which no watch will show it.
    pub fn settle(&mut self) {
        self.pending.clear();
        self.seen.clone_from(&self.view);
    }

    /// The latest version that is known, from the watch or from the answer to a write.
    pub fn latest_version(&self) -> Option<ResourceVersion> {
        let seen = self.base().map(|it| it.resource_version());
        let landed = self.pending.iter().filter_map(|write| write.landed_as);
        landed.chain(seen).max().filter(|version| *version > 0)
    }

    /// Drops the writes that the watch has shown, if they landed as version `oldest` or later.
    fn drop_shown(&mut self, oldest: ResourceVersion) {
        if self.pending.is_empty() {
            return;
        }
        let seen = self.base().map(|it| it.resource_version());
        self.pending.retain(|write| match write.landed_as {
            None => true,
            Some(version) => write.edit.is_some() && !(version >= oldest && Some(version) <= seen),
        });
    }

    fn shorten(&mut self, drop_some: impl FnOnce(&mut Self)) -> bool {
        let before = self.pending.len();
        drop_some(self);
        let has_dropped = self.pending.len() < before;
        if has_dropped {
            self.update_view();
        }
        has_dropped
    }

    fn update_view(&mut self) {
        self.view = self.base().cloned();
        for edit in self.pending.iter().filter_map(|write| write.edit.as_ref()) {
            if let Ok(view) = edit.apply(self.view.as_ref()) {
                self.view = view;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn manifest(version: u64, text: &str) -> Value {
        json!({"metadata": {"name": "o", "resourceVersion": version.to_string()}, "text": text})
    }

    fn object(version: u64, text: &str) -> Option<Object> {
        Some(Object::parse(&manifest(version, text).to_string()).unwrap())
    }

    fn text(overlaid: &Overlaid) -> Option<String> {
        Some(overlaid.view.as_ref()?.field("text")?.into())
    }

    #[test]
    fn a_deletion_and_a_creation_show_until_the_watch_has_caught_up() {
        let mut overlaid = Overlaid::default();
        overlaid.see(object(1, "old"));
        overlaid.add_write(1, Edit::Delete).unwrap();
        assert_eq!(text(&overlaid), None);
        overlaid
            .add_write(1, Edit::Create(manifest(0, "new")))
            .unwrap();
        overlaid.land_write(1, 2);
        overlaid.land_write(1, 3);
        assert_eq!(
            (text(&overlaid).unwrap(), overlaid.latest_version()),
            ("new".into(), Some(3))
        );
        overlaid.see(None);
        assert_eq!(text(&overlaid).unwrap(), "new");
        overlaid.see(object(3, "defaulted"));
        assert_eq!(text(&overlaid).unwrap(), "defaulted");
        overlaid.see(None);
        assert!(overlaid.is_empty());
    }

    #[test]
    fn an_object_that_comes_and_goes_before_the_answer_leaves_nothing() {
        let mut overlaid = Overlaid::default();
        overlaid
            .add_write(1, Edit::Create(manifest(0, "new")))
            .unwrap();
        overlaid.see(object(5, "new"));
        overlaid.see(None);
        assert_eq!(text(&overlaid), None);
        overlaid.land_write(1, 5);
        assert!(overlaid.is_empty());
    }

    #[test]
    fn a_version_that_was_read_back_outlasts_older_news_from_the_watch() {
        let mut overlaid = Overlaid::default();
        overlaid.see(object(1, "old"));
        assert!(overlaid.see_ahead(object(3, "read back").unwrap()));
        overlaid.see(object(2, "late"));
        assert_eq!(
            (text(&overlaid).unwrap(), overlaid.latest_version()),
            ("read back".into(), Some(3))
        );
        overlaid.see(object(4, "newer"));
        assert_eq!(text(&overlaid).unwrap(), "newer");
        assert!(!overlaid.see_ahead(object(3, "read back").unwrap()));
    }

    #[test]
    fn a_patch_of_the_status_changes_nothing_else() {
        let mut overlaid = Overlaid::default();
        overlaid.see(object(1, "old"));
        let patch = json!({"text": "new", "status": {"phase": "Ready"}});
        overlaid.add_write(1, Edit::PatchStatus(patch)).unwrap();
        assert_eq!(text(&overlaid).unwrap(), "old");
        assert_eq!(
            overlaid.view.unwrap().field("status.phase").unwrap(),
            "Ready"
        );
    }
}
