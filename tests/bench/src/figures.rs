//! What a row yields.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Values by name, in the order that they are shown. A name includes its unit.
#[derive(Default, Deserialize, Serialize)]
pub struct Figures(Vec<(String, f64)>);

impl Figures {
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.0.push((name.to_owned(), value));
        self
    }

    pub fn get(&self, wanted: &str) -> Option<f64> {
        self.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Each figure's own median.
    pub fn median(samples: &[Self]) -> Self {
        let names = samples.first().into_iter().flat_map(Self::iter).map(|(name, _)| name);
        names.fold(Self::default(), |medians, name| {
            let mut values: Vec<f64> = samples.iter().filter_map(|one| one.get(name)).collect();
            values.sort_by(f64::total_cmp);
            medians.with(name, values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
        })
    }
}

pub fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
