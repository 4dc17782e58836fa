use std::borrow::Cow;

type Reason = Cow<'static, str>;

/// The `retry-at` that marks a rejection as transient.
const TRANSIENT: i64 = i64::MIN;

/// Why a pod cannot go to a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    /// Apart from the others, so that the usual rejection allocates nothing.
    reason: Reason,
    further_reasons: Vec<Reason>,
    preemption_may_help: bool,
    pub(crate) retry_at: Option<i64>,
}

impl Rejection {
    /// The pod's message counts the nodes for each reason, as in "3 node(s) were too far away".
    #[inline]
    pub fn new(reason: impl Into<Reason>) -> Self {
        Self {
            reason: reason.into(),
            further_reasons: Vec::new(),
            preemption_may_help: true,
            retry_at: None,
        }
    }

    /// A rejection that removing pods cannot change, which spares preemption from trying.
    #[inline]
    pub fn unresolvable(reason: impl Into<Reason>) -> Self {
        Self {
            preemption_may_help: false,
            ..Self::new(reason)
        }
    }

    /// Tries the pod again at this time, in Unix milliseconds, even if nothing has changed.
    pub fn retry_at(self, time: i64) -> Self {
        Self {
            retry_at: Some(time),
            ..self
        }
    }

    /// Says that the rejection will end by itself, as when a volume is still being detached.
    ///
    /// A reservation goes on waiting through it, and preemption counts on its end.
    pub fn transient(self) -> Self {
        self.retry_at(TRANSIENT)
    }

    pub fn is_transient(&self) -> bool {
        self.retry_at == Some(TRANSIENT)
    }

    /// Both objections at once.
    pub fn and(mut self, other: Self) -> Self {
        let is_lasting = !self.is_transient() || !other.is_transient();
        self.further_reasons
            .extend([other.reason].into_iter().chain(other.further_reasons));
        self.preemption_may_help &= other.preemption_may_help;
        self.retry_at = self.retry_at.max(other.retry_at);
        self.retry_at
            .take_if(|time| *time == TRANSIENT && is_lasting);
        self
    }

    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        [&self.reason]
            .into_iter()
            .chain(&self.further_reasons)
            .map(|reason| &**reason)
    }

    pub fn preemption_may_help(&self) -> bool {
        self.preemption_may_help
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    Reject(Rejection),
}

impl Verdict {
    #[inline]
    pub fn reject(reason: impl Into<Reason>) -> Self {
        Self::Reject(Rejection::new(reason))
    }

    /// Passes if the condition holds, and otherwise rejects.
    #[inline]
    pub fn require(condition: bool, reason: impl Into<Reason>) -> Self {
        if condition {
            Self::Pass
        } else {
            Self::reject(reason)
        }
    }
}

impl From<Option<Rejection>> for Verdict {
    fn from(rejection: Option<Rejection>) -> Self {
        rejection.map_or(Self::Pass, Self::Reject)
    }
}

/// A verdict for each node of a batch.
pub struct Verdicts {
    /// 0, or a position in `rejections` counted from 1.
    pub(crate) codes: Vec<u32>,
    pub(crate) rejections: Vec<Rejection>,
}

impl Verdicts {
    pub fn passing(nodes: usize) -> Self {
        Self {
            codes: vec![0; nodes],
            rejections: Vec::new(),
        }
    }

    /// Rejects each flagged node that still passes.
    #[inline]
    pub fn reject(&mut self, flags: impl IntoIterator<Item = bool>, rejection: Rejection) {
        let new = self.code_of(Verdict::Reject(rejection));
        for (code, flag) in self.codes.iter_mut().zip(flags) {
            *code = if flag & (*code == 0) { new } else { *code };
        }
    }

    /// Rejects each flagged node. One that is rejected already gets both reasons.
    #[inline]
    pub fn reject_also(
        &mut self,
        flags: impl Iterator<Item = bool> + Clone,
        rejection: impl FnOnce() -> Rejection,
    ) {
        // This pass is vectorised, and often the only one.
        if !flags.clone().fold(false, |any, flag| any | flag) {
            return;
        }
        let rejection = rejection();
        let mut successors = vec![0; self.rejections.len() + 1];
        for (code, _) in self.codes.iter_mut().zip(flags).filter(|(_, flag)| *flag) {
            let successor = &mut successors[*code as usize];
            if *successor == 0 {
                let earlier = code
                    .checked_sub(1)
                    .map(|position| self.rejections[position as usize].clone());
                self.rejections.push(
                    earlier
                        .into_iter()
                        .fold(rejection.clone(), |new, old| old.and(new)),
                );
                *successor = self.rejections.len() as u32;
            }
            *code = *successor;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&Rejection>> {
        self.codes
            .iter()
            .map(|code| self.rejections.get(code.checked_sub(1)? as usize))
    }

    #[inline]
    pub(crate) fn code_of(&mut self, verdict: Verdict) -> u32 {
        let Verdict::Reject(rejection) = verdict else {
            return 0;
        };
        // Berth adds up equal reasons anyway, so only the latest few are searched.
        let recent = self.rejections.iter().enumerate().rev().take(8);
        if let Some((position, _)) = { recent }.find(|(_, known)| known.is_identical(&rejection)) {
            return position as u32 + 1;
        }
        self.rejections.push(rejection);
        self.rejections.len() as u32
    }
}

impl Rejection {
    /// As `==`, without comparing the text of a literal to itself.
    #[inline]
    fn is_identical(&self, other: &Self) -> bool {
        (std::ptr::eq(&*self.reason, &*other.reason) || self.reason == other.reason)
            && (self.preemption_may_help, self.retry_at)
                == (other.preemption_may_help, other.retry_at)
            && self.further_reasons == other.further_reasons
    }
}

impl FromIterator<Verdict> for Verdicts {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Verdict>>(each: I) -> Self {
        let mut verdicts = Self::passing(0);
        verdicts.codes = each
            .into_iter()
            .map(|verdict| verdicts.code_of(verdict))
            .collect();
        verdicts
    }
}
