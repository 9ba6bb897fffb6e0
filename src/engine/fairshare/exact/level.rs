//! Dividing an amount by weight among claims that have a least and a most.

/// One who takes part in a division.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub weight: f64,
    pub least: f64,
    /// Not below `least`, and perhaps infinite.
    pub most: f64,
}

impl Claim {
    fn at(&self, level: f64) -> f64 {
        (level * self.weight).min(self.most).max(self.least)
    }
}

/// Each claim's part of `total`: its weight times one common level, but within its bounds.
///
/// Claims without weight share equally what the others cannot take.
pub fn divide(total: f64, claims: &[Claim]) -> Vec<f64> {
    let weighted = claims.iter().map(|claim| if claim.weight > 0.0 { claim.most } else { claim.least });
    if weighted.sum::<f64>() >= total {
        return fill(total, claims);
    }
    let second = |claim: &Claim| match claim.weight > 0.0 {
        true => Claim { least: claim.most, ..*claim },
        false => Claim { weight: 1.0, ..*claim },
    };
    fill(total, &claims.iter().map(second).collect::<Vec<_>>())
}

/// The sum is linear in the level between the levels at which some claim meets a bound.
fn fill(total: f64, claims: &[Claim]) -> Vec<f64> {
    let sum = |level: f64| claims.iter().map(|claim| claim.at(level)).sum::<f64>();
    let ends = |claim: &Claim| [claim.least / claim.weight, claim.most / claim.weight];
    let mut bends: Vec<f64> = claims.iter().flat_map(ends).filter(|level| level.is_finite()).collect();
    bends.sort_unstable_by(f64::total_cmp);
    let passed = bends.partition_point(|level| sum(*level) <= total);
    let base = passed.checked_sub(1).map_or(0.0, |last| bends[last]);
    let rises = |claim: &&Claim| matches!(ends(claim), [from, to] if from <= base && base < to);
    let slope: f64 = claims.iter().filter(rises).map(|claim| claim.weight).sum();
    let level = if slope > 0.0 { base + (total - sum(base)).max(0.0) / slope } else { base };
    claims.iter().map(|claim| claim.at(level)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_claim(random: &mut fastrand::Rng) -> Claim {
        let least = f64::from(random.u8(..6)) * f64::from(random.u8(..2));
        let more = [0.0, 0.5, 7.0, f64::INFINITY][random.usize(..4)];
        Claim { weight: [0.0, 1e-10, 1e-3, 1.0 / 3.0, 1.0, 40.0][random.usize(..6)], least, most: least + more }
    }

    #[test]
    fn all_is_divided_and_nobody_is_above_one_who_could_have_more() {
        for seed in 0..2000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let claims: Vec<Claim> = (0..random.usize(..7)).map(|_| random_claim(random)).collect();
            let total = random.f64() * 40.0;
            let parts: Vec<(Claim, f64)> = claims.iter().copied().zip(divide(total, &claims)).collect();
            let (least, most) = (claims.iter().map(|each| each.least).sum(), claims.iter().map(|each| each.most).sum());
            let given: f64 = parts.iter().map(|(_, part)| part).sum();
            assert!((given - total.clamp(least, most)).abs() < 1e-9, "seed {seed}");
            for (over, more) in parts.iter().filter(|(claim, part)| *part > claim.least + 1e-9) {
                for (under, less) in parts.iter().filter(|(claim, part)| *part < claim.most - 1e-9) {
                    assert!(more * under.weight <= less * over.weight * (1.0 + 1e-9), "seed {seed}");
                }
            }
        }
    }
}
