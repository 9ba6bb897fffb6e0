//! What a collector has counted of the commands that change slots. Nothing in a slot's ad shows a merge, but this does.

use super::header::{integer, text_of};

/// The attributes of a collector's own ad that [`Statistics`] needs, as a projection.
pub(super) const STATISTICS_ATTRIBUTES: &str = "DCCommand_UPDATE_STARTD_AD DCCommand_MERGE_STARTD_AD \
    DCCommand_INVALIDATE_STARTD_ADS DCCommand_UPDATE_STARTD_AD_WITH_ACK DCStatsLastUpdateTime DCStatsLifetime MonitorSelfUserCpuTime";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Statistics {
    /// How often `UPDATE_STARTD_AD` came.
    pub updates: i64,
    /// How often `MERGE_STARTD_AD` came.
    pub merges: i64,
    /// How often `INVALIDATE_STARTD_ADS` came, if the collector says.
    pub invalidations: Option<i64>,
    /// How often `UPDATE_STARTD_AD_WITH_ACK` came, which a startd sends before it hibernates.
    pub acknowledged_updates: Option<i64>,
    /// When counting began, which `RESET_DC_STATS_ON_RECONFIG` moves.
    pub start_time: i64,
}

impl Statistics {
    /// `None` unless the lines are the collector's own ad, with the counts of this moment.
    pub fn read(lines: &[&[u8]]) -> Option<Self> {
        let text = |name| lines.iter().find_map(|line| text_of(line, name));
        // A collector adds this only as it answers for itself. The ads that it keeps of other collectors lack it.
        text("MonitorSelfUserCpuTime")?;
        // After a reset this is 0 for some minutes, in which a second reset would not show.
        let last_update_time = integer(text("DCStatsLastUpdateTime")?).filter(|time| *time > 0)?;
        Some(Self {
            updates: integer(text("DCCommand_UPDATE_STARTD_AD")?)?,
            merges: integer(text("DCCommand_MERGE_STARTD_AD")?)?,
            invalidations: text("DCCommand_INVALIDATE_STARTD_ADS").and_then(integer),
            acknowledged_updates: text("DCCommand_UPDATE_STARTD_AD_WITH_ACK").and_then(integer),
            start_time: last_update_time.checked_sub(integer(text("DCStatsLifetime")?)?)?,
        })
    }
}
