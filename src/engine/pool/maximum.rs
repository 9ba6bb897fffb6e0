//! What a ceiling and strict quotas leave for a turn, with `NEGOTIATOR_EXACT_SHARES`.

/// A bound that no match may pass, whether it is the first of a turn or a preemption by rank.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Maximum {
    /// The most that a match may cost.
    pub room: f64,
    /// The same for a slot that is taken from within the group that leaves the least room, which gains nothing by it.
    pub room_within_group: f64,
    /// The length of that group's name, with which the submitter's begins.
    pub group_length: u32,
    /// Of a heavier partitionable slot the submitter gets only what its job asks for.
    pub whole_up_to: f64,
}

impl Maximum {
    /// What is left of it after matches of this weight.
    pub fn less(self, weight: f64) -> Self {
        let [room, room_within_group, whole_up_to] =
            [self.room, self.room_within_group, self.whole_up_to].map(|left| (left - weight).max(0.0));
        Self { room, room_within_group, whole_up_to, ..self }
    }

    /// The most that `submitter` may pay for a slot that is charged to `holder`.
    pub fn room_for(&self, submitter: &str, holder: Option<&str>) -> f64 {
        let group_and_dot = ..=self.group_length as usize;
        let prefixes = holder.and_then(|holder| submitter.get(group_and_dot).zip(holder.get(group_and_dot)));
        let is_within = prefixes.is_some_and(|(own, other)| own.ends_with('.') && own.eq_ignore_ascii_case(other));
        if is_within { self.room_within_group } else { self.room }
    }
}
