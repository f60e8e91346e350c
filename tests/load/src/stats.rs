//! Summaries of a set of samples. With no samples each is NaN, which meets no target.

/// Returns the smallest sample that at least `fraction` of the samples do not exceed.
pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);

    let rank = (sorted.len() as f64 * fraction).ceil() as usize;
    let index = rank.saturating_sub(1);
    sorted.get(index).copied().unwrap_or(f64::NAN)
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

pub fn maximum(samples: &[f64]) -> f64 {
    quantile(samples, 1.0)
}
