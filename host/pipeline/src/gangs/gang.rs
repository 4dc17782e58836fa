//! One gang: its group, its pods, and why it waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{
    Cluster, Generation, GroupApi, GroupKey, Name, Object, Objects, Placement, Pod, PodGroup,
    ResourceVersion, Time, Unavailable,
};

use crate::messages::Reason;

/// A controller creates a gang's pods one after another. Until it pauses, those that exist say nothing.
pub(crate) const QUIET_START: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Gang {
    /// As of its last review.
    pub lookup: Lookup,
    pub(super) has_object: bool,
    /// That of its latest pod.
    pub scheduler_name: Option<Name>,

    /// The UIDs of its pods. Those that are leaving, or have been chosen as victims, are in neither set.
    pub bound: BTreeSet<Name>,
    pub unbound: BTreeSet<Name>,
    /// The unbound ones that wait with the gang, and not each on its own.
    pub set_aside: BTreeSet<Name>,
    /// Each with the time at which it started, and its controller.
    pub(super) succeeded: BTreeMap<Name, (Option<jiff::Timestamp>, Option<Name>)>,
    /// Those of the current job's pods.
    pub(super) controllers: BTreeSet<Option<Name>>,
    /// The watch leaves out finished pods, so the driver has to be asked for them.
    pub has_sought_succeeded: bool,
    /// When its latest pod came, or else its group.
    pub last_arrival: Time,
    /// How many pods have joined it while it ran, each soon after the last.
    replacements_in_a_row: usize,

    /// Something has happened that calls for an attempt.
    pub is_due: bool,
    /// No attempt comes before this time, which pays for the last one.
    pub rests_until: Time,
    /// It has had its minimum, and some of those pods still run.
    pub has_started: bool,
    /// Why its last attempt placed nothing, with the message that its pods were last given.
    pub obstacle: Option<(Obstacle, String)>,
    pub reported_at: Time,
    /// Since when it has lacked nothing but room.
    pub starving_since: Option<Time>,
    /// When it last failed to fit even on emptied nodes.
    pub never_fits_since: Option<Generation>,
    /// Those of its last preemption.
    pub victims: Vec<Name>,
    pub was_preempted: bool,

    /// The version of its object that a status was last sent for, and when.
    pub status_sent: Option<(ResourceVersion, Time)>,
    pub has_named_ignored_fields: bool,
}

/// What there is behind the name that a pod gives for its group.
#[derive(Default, PartialEq)]
pub(crate) enum Lookup {
    /// The server lacks the API, so the name is only a label.
    #[default]
    NoApi,
    /// Its pods wait, with this message.
    Unusable(String),
    Found(Arc<PodGroup>),
}

/// What keeps a gang from starting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// Its PodGroup is missing or cannot be read.
    Group,
    /// Too few of its pods exist, or are ready to be scheduled.
    Pods,
    Quota,
    Room,
    /// Its victims have yet to leave.
    Victims,
    Error,
}

impl Gang {
    pub(super) fn new(now: Time) -> Self {
        Self {
            last_arrival: now,
            ..Self::default()
        }
    }

    pub fn group(&self) -> Option<&Arc<PodGroup>> {
        match &self.lookup {
            Lookup::Found(group) => Some(group),
            _ => None,
        }
    }

    /// Takes what its group is now. A group with a new UID has no history.
    pub fn follow(&mut self, lookup: Lookup) {
        if lookup == self.lookup {
            return;
        }
        let uid = |gang: &Self| gang.group().map(|group| group.uid.clone());
        let old_uid = uid(self);
        self.lookup = lookup;
        self.is_due = true;
        self.never_fits_since = None;
        if uid(self) != old_uid {
            self.has_started = false;
            self.was_preempted = false;
            self.starving_since = None;
            self.status_sent = None;
            self.has_named_ignored_fields = false;
        }
    }

    /// The first pod of a new job ends the history of the last one.
    pub(super) fn admit(&mut self, pod: &Pod, now: Time) {
        let controller = pod.controller();
        if self.has_no_pods() && !self.controllers.contains(&controller) {
            self.controllers.clear();
            self.succeeded
                .retain(|_, (_, earlier)| *earlier == controller);
        }
        self.controllers.insert(controller);
        self.unbound.insert(pod.uid.clone());
        self.scheduler_name = Some(pod.scheduler_name.clone());
        if !self.has_started || now >= self.last_arrival + QUIET_START {
            self.replacements_in_a_row = 0;
        }
        self.replacements_in_a_row += usize::from(self.has_started);
        self.last_arrival = now;
        self.never_fits_since = None;
    }

    /// Whether more replacements are likely to follow, as when all its workers restart.
    pub fn is_being_replaced(&self, now: Time) -> bool {
        self.replacements_in_a_row > 1 && now < self.last_arrival + QUIET_START
    }

    pub fn has_no_pods(&self) -> bool {
        self.bound.is_empty() && self.unbound.is_empty()
    }

    /// Those that started before the group existed were an earlier group's, and those of another
    /// controller were an earlier job's.
    pub fn succeeded(&self) -> usize {
        let created = self.group().and_then(|group| group.created);
        self.succeeded
            .values()
            .filter(|(started, _)| started.is_none() || *started >= created)
            .filter(|(_, controller)| {
                self.controllers.is_empty() || self.controllers.contains(controller)
            })
            .count()
    }

    /// Whether the pods that the watch has shown make up the minimum.
    pub fn has_minimum(&self) -> bool {
        self.group()
            .is_some_and(|group| self.bound.len() + self.succeeded() >= group.min_members)
    }

    /// Its bound and assumed pods.
    pub fn placements<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Placement> {
        let uids = self.bound.iter().chain(&self.unbound);
        uids.filter_map(|uid| cluster.placement(uid))
    }
}

impl Lookup {
    pub fn of(key: &GroupKey, objects: &Objects, are_gangs_on: bool) -> Self {
        if let Some((_, object)) = Self::object_of(key, objects).filter(|_| are_gangs_on) {
            return match PodGroup::parse(key.api, object) {
                Ok(group) => Self::Found(Arc::new(group)),
                Err(cause) => Self::Unusable(format!("its PodGroup cannot be read: {cause}")),
            };
        }
        let any_is = |state| {
            key.api
                .kinds()
                .iter()
                .any(|kind| objects.unavailable(kind) == state)
        };
        let message = match are_gangs_on {
            true if any_is(Some(Unavailable::Forbidden)) => {
                "the scheduler is forbidden to watch its PodGroup"
            }
            true if any_is(None) => "its PodGroup does not exist",
            // A pod can have Kubernetes' own field only because someone wants a gang.
            _ if key.api != GroupApi::Kubernetes => return Self::NoApi,
            true => "the API server serves no version of PodGroup that Berth reads",
            false => "gangs are turned off in the scheduler's configuration",
        };
        Self::Unusable(message.into())
    }

    /// The group's object, with its kind.
    pub fn object_of<'a>(
        key: &GroupKey,
        objects: &'a Objects,
    ) -> Option<(&'static str, &'a Object)> {
        let mut kinds = key.api.kinds().iter();
        kinds.find_map(|kind| Some((*kind, objects.get(kind, &key.namespace, &key.name)?)))
    }
}

impl Obstacle {
    pub const ALL: [Self; 6] = [
        Self::Group,
        Self::Pods,
        Self::Quota,
        Self::Room,
        Self::Victims,
        Self::Error,
    ];

    /// As the metrics spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Pods => "pods",
            Self::Quota => "quota",
            Self::Room => "room",
            Self::Victims => "victims",
            Self::Error => "error",
        }
    }

    /// The reason in each member's condition.
    pub fn reason(self) -> Reason {
        match self {
            Self::Group | Self::Pods => Reason::SchedulingGated,
            Self::Quota => Reason::QuotaExceeded,
            Self::Room | Self::Victims => Reason::Unschedulable,
            Self::Error => Reason::SchedulerError,
        }
    }
}
