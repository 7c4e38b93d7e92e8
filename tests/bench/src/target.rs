//! A bound on one figure of a row.

#[derive(Clone)]
pub struct Target {
    pub figure: &'static str,
    pub limit: f64,
    pub higher_is_better: bool,
    /// The limit is a multiple of the best of these rows, or absolute if there are none.
    pub baselines: &'static [&'static str],
    /// The limit is added to the baseline's figure instead.
    pub is_added: bool,
}

pub fn at_least(figure: &'static str, limit: f64) -> Target {
    Target { figure, limit, higher_is_better: true, baselines: &[], is_added: false }
}

pub fn at_most(figure: &'static str, limit: f64) -> Target {
    Target { figure, limit, higher_is_better: false, baselines: &[], is_added: false }
}

impl Target {
    pub fn times(self, baselines: &'static [&'static str]) -> Self {
        Self { baselines, ..self }
    }

    pub fn above(self, baselines: &'static [&'static str]) -> Self {
        Self { baselines, is_added: true, ..self }
    }

    /// Whether `value` is at least as good as `other`.
    pub fn matches_or_beats(&self, value: f64, other: f64) -> bool {
        if self.higher_is_better { value >= other } else { value <= other }
    }
}
