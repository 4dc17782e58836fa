/// Whether preemption may evict a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Eviction {
    /// If its priority is lower, unless another plugin says otherwise.
    #[default]
    ByPriority,
    /// Whatever its priority, unless another plugin forbids it.
    Allowed,
    Forbidden,
}

/// What [`crate::Victims`] says of one pod. The default leaves it to priority.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Candidate {
    pub eviction: Eviction,
    /// From 0 up. The costliest pods are spared first, and the node whose victims cost least is chosen.
    pub cost: f64,
    /// When a ban on eviction ends by itself, in Unix milliseconds.
    pub retry_at: Option<i64>,
}

impl From<Eviction> for Candidate {
    fn from(eviction: Eviction) -> Self {
        Self {
            eviction,
            ..Self::default()
        }
    }
}
