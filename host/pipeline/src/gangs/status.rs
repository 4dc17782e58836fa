//! The status that each API's PodGroup is owed. scheduler-plugins' is owed none.

use berth_cluster::{GroupApi, Object, Time};
use serde_json::{Value, json};

use super::{Gang, Obstacle};

/// A merge patch that brings the object's status up to date. None if it is already.
pub(crate) fn status_patch(gang: &Gang, kind: &str, object: &Object, now: Time) -> Option<Value> {
    let old = status_of(object);
    let mut new = Status {
        phase: old["phase"].as_str().map(String::from),
        conditions: old["conditions"].as_array().cloned().unwrap_or_default(),
        now: format!(
            "{:.0}",
            jiff::Timestamp::from_second(now.as_secs() as i64).ok()?
        ),
        has_changed: false,
    };
    match GroupApi::of_kind(kind)? {
        GroupApi::Kubernetes => new.follow_for_kubernetes(gang, kind),
        GroupApi::Volcano => new.follow_for_volcano(gang),
        GroupApi::SchedulerPlugins => {}
    }
    let mut status = json!({"conditions": new.conditions});
    if let Some(phase) = new.phase {
        status["phase"] = phase.into();
    }
    let version = object.resource_version().to_string();
    new.has_changed
        .then(|| json!({"metadata": {"resourceVersion": version}, "status": status}))
}

impl Gang {
    /// Whether the status shows that the group has had its minimum, under an earlier scheduler perhaps.
    pub fn is_shown_as_started(object: &Object) -> bool {
        let status = status_of(object);
        let is_scheduled = |it: &Value| it["status"] == "True" && it["reason"] == "Scheduled";
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        status["phase"] == "Running" || conditions.any(is_scheduled)
    }
}

fn status_of(object: &Object) -> Value {
    serde_json::from_str(&object.field("status").unwrap_or_default()).unwrap_or_default()
}

struct Status {
    phase: Option<String>,
    conditions: Vec<Value>,
    now: String,
    has_changed: bool,
}

impl Status {
    fn follow_for_kubernetes(&mut self, gang: &Gang, kind: &str) {
        let name = if kind.contains("/v1alpha2/") {
            "PodGroupScheduled"
        } else {
            "PodGroupInitiallyScheduled"
        };
        let was_scheduled = self
            .condition(name)
            .is_some_and(|it| it["status"] == "True");
        match &gang.obstacle {
            _ if was_scheduled => {}
            _ if gang.has_minimum() => self.set(name, true, "Scheduled", ""),
            Some((Obstacle::Error, message)) => self.set(name, false, "SchedulerError", message),
            Some((_, message)) => self.set(name, false, "Unschedulable", message),
            None => {}
        }
        if gang.was_preempted {
            self.set("DisruptionTarget", true, "PreemptionByScheduler", "");
        } else {
            self.remove("DisruptionTarget");
        }
    }

    /// Some controllers create no pod until the phase is `Inqueue`.
    fn follow_for_volcano(&mut self, gang: &Gang) {
        let is_new = matches!(self.phase.as_deref(), None | Some("" | "Pending"));
        let phase = match &gang.obstacle {
            _ if gang.has_no_pods() && gang.has_minimum() => "Completed",
            // Volcano's own scheduler leaves a condition on each group that it holds back.
            _ if gang.has_no_pods() && !(is_new && self.conditions.is_empty()) => return,
            Some(_) if !gang.bound.is_empty() => "Unknown",
            _ if gang.has_started => "Running",
            _ => "Inqueue",
        };
        self.has_changed |= self.phase.replace(phase.into()).as_deref() != Some(phase);
        if let Some((obstacle, message)) = &gang.obstacle {
            let reason = match obstacle {
                Obstacle::Pods => "NotEnoughTasks",
                _ => "NotEnoughResources",
            };
            self.remove("Scheduled");
            self.set("Unschedulable", true, reason, message);
        } else if gang.has_started {
            self.remove("Unschedulable");
            self.set("Scheduled", true, "Scheduled", "");
        }
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.conditions.iter().find(|it| it["type"] == name)
    }

    fn set(&mut self, name: &str, is_true: bool, reason: &str, message: &str) {
        let status = if is_true { "True" } else { "False" };
        let same = self.condition(name).filter(|it| it["status"] == status);
        let says_it = |it: &Value| {
            it["reason"] == reason && it["message"].as_str().unwrap_or_default() == message
        };
        if same.is_some_and(says_it) {
            return;
        }
        let since = same
            .and_then(|it| it["lastTransitionTime"].as_str())
            .unwrap_or(&self.now);
        let condition = json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since});
        self.remove(name);
        self.conditions.push(condition);
        self.has_changed = true;
    }

    fn remove(&mut self, name: &str) {
        self.has_changed |= self.condition(name).is_some();
        self.conditions.retain(|it| it["type"] != name);
    }
}
