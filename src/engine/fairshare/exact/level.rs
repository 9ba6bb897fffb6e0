//! Dividing an amount by weight among demands that have a least and a most.

/// What one node asks of a division.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub weight: f64,
    pub least: f64,
    /// Not below `least`, and perhaps infinite.
    pub most: f64,
}

impl Demand {
    fn at(&self, level: f64) -> f64 {
        (level * self.weight).min(self.most).max(self.least)
    }
}

/// Each demand's part of `total`: its weight times one common level, but within its bounds.
///
/// Demands without weight share equally what the others cannot take.
pub fn divide(total: f64, demands: &[Demand]) -> Vec<f64> {
    let weighted = demands.iter().map(|demand| if demand.weight > 0.0 { demand.most } else { demand.least });
    if weighted.sum::<f64>() >= total {
        return fill(total, demands);
    }
    let second = |demand: &Demand| {
        if demand.weight > 0.0 { Demand { least: demand.most, ..*demand } } else { Demand { weight: 1.0, ..*demand } }
    };
    fill(total, &demands.iter().map(second).collect::<Vec<_>>())
}

/// The sum is linear in the level between the levels at which some demand meets a bound.
fn fill(total: f64, demands: &[Demand]) -> Vec<f64> {
    let sum = |level: f64| demands.iter().map(|demand| demand.at(level)).sum::<f64>();
    let ends = |demand: &Demand| [demand.least / demand.weight, demand.most / demand.weight];
    let mut bends: Vec<f64> = demands.iter().flat_map(ends).filter(|level| level.is_finite()).collect();
    bends.sort_unstable_by(f64::total_cmp);
    let passed = bends.partition_point(|level| sum(*level) <= total);
    let base = passed.checked_sub(1).map_or(0.0, |last| bends[last]);
    let rises = |demand: &&Demand| matches!(ends(demand), [from, to] if from <= base && base < to);
    let slope: f64 = demands.iter().filter(rises).map(|demand| demand.weight).sum();
    let level = if slope > 0.0 { base + (total - sum(base)).max(0.0) / slope } else { base };
    demands.iter().map(|demand| demand.at(level)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_demand(random: &mut fastrand::Rng) -> Demand {
        let least = f64::from(random.u8(..6)) * f64::from(random.u8(..2));
        let more = [0.0, 0.5, 7.0, f64::INFINITY][random.usize(..4)];
        Demand { weight: [0.0, 1e-10, 1e-3, 1.0 / 3.0, 1.0, 40.0][random.usize(..6)], least, most: least + more }
    }

    #[test]
    fn all_is_divided_and_nobody_is_above_one_who_could_have_more() {
        for seed in 0..2000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let demands: Vec<Demand> = (0..random.usize(..7)).map(|_| random_demand(random)).collect();
            let total = random.f64() * 40.0;
            let parts: Vec<(Demand, f64)> = demands.iter().copied().zip(divide(total, &demands)).collect();
            let least = demands.iter().map(|each| each.least).sum();
            let most = demands.iter().map(|each| each.most).sum();
            let given: f64 = parts.iter().map(|(_, part)| part).sum();
            assert!((given - total.clamp(least, most)).abs() < 1e-9, "seed {seed}");
            for (over, more) in parts.iter().filter(|(demand, part)| *part > demand.least + 1e-9) {
                for (under, less) in parts.iter().filter(|(demand, part)| *part < demand.most - 1e-9) {
                    assert!(more * under.weight <= less * over.weight * (1.0 + 1e-9), "seed {seed}");
                }
            }
        }
    }
}
