//! The results of a run, as Markdown.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;

use crate::calls::COLUMNS;
use crate::figures::Figures;
use crate::rows::{Row, Work};
use crate::target::Target;

pub struct Report(pub Vec<(Row, Result<Figures>)>);

/// A row's figure held against a target.
struct Verdict<'a> {
    target: &'a Target,
    /// The figure, or its ratio to or distance from the baseline's.
    value: f64,
    baseline: Option<&'a str>,
}

impl Report {
    pub fn has_failure(&self) -> bool {
        self.0.iter().any(|(_, outcome)| outcome.is_err())
    }

    pub fn has_miss(&self) -> bool {
        self.0.iter().flat_map(|(row, _)| self.verdicts(row)).any(|verdict| !verdict.is_met())
    }

    fn figure(&self, row_name: &str, figure: &str) -> Option<f64> {
        self.0.iter().find(|(row, _)| row.name == row_name)?.1.as_ref().ok()?.get(figure)
    }

    /// Leaves out a target unless the row and all of its baselines were measured.
    fn verdicts<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = Verdict<'a>> {
        row.targets.iter().filter_map(|target| {
            let mut best: Option<(&str, f64)> = None;
            for name in target.baselines {
                let value = self.figure(name, target.figure)?;
                if best.is_none_or(|(_, other)| target.matches_or_beats(value, other)) {
                    best = Some((name, value));
                }
            }
            let value = self.figure(row.name, target.figure)?;
            let value = match best {
                Some((_, best)) if target.is_added => value - best,
                Some((_, best)) => value / best,
                None => value,
            };
            Some(Verdict { target, value, baseline: best.map(|best| best.0) })
        })
    }

    fn write_table(&self, out: &mut Formatter, of_calls: bool) -> fmt::Result {
        let is_shown = |row: &Row| matches!(row.work, Work::Calls(_)) == of_calls;
        let mut rows = self.0.iter().filter(|(row, _)| is_shown(row)).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let (columns, rule) =
            if of_calls { (&COLUMNS[..], "--:|") } else { (&["Figures"][..], "---|") };
        writeln!(out, "| Row | {} | Targets |", columns.join(" | "))?;
        writeln!(out, "|---|{}---|", rule.repeat(columns.len()))?;
        for (row, outcome) in rows {
            let cells: Vec<String> = match outcome {
                Err(_) => vec!["FAILED".to_owned(); columns.len()],
                Ok(figures) if of_calls => {
                    COLUMNS.iter().map(|name| figures.get(name).map_or("".into(), round)).collect()
                }
                Ok(figures) => {
                    vec![list(
                        figures.iter().map(|(name, value)| format!("{name}: {}", round(value))),
                    )]
                }
            };
            writeln!(
                out,
                "| {} | {} | {} |",
                row.name,
                cells.join(" | "),
                list(self.verdicts(row))
            )?;
        }
        writeln!(out)
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.write_table(out, true)?;
        self.write_table(out, false)?;
        for (row, outcome) in &self.0 {
            if let Err(error) = outcome {
                writeln!(out, "`{}` failed:\n\n```text\n{error:#}\n```\n", row.name)?;
            }
        }
        Ok(())
    }
}

impl Verdict<'_> {
    fn is_met(&self) -> bool {
        self.target.matches_or_beats(self.value, self.target.limit)
    }
}

impl Display for Verdict<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Target { figure, limit, higher_is_better, .. } = self.target;
        write!(out, "{figure} ")?;
        if let Some(baseline) = self.baseline {
            let relation = if self.target.is_added { "above" } else { "×" };
            write!(out, "{} {relation} `{baseline}`, ", round(self.value))?;
        }
        let sign = if *higher_is_better { '≥' } else { '≤' };
        write!(out, "{sign} {limit}: {}", if self.is_met() { "met" } else { "**missed**" })
    }
}

fn list(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join("; ")
}

fn round(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::footprint::Probe;
    use crate::target::at_least;

    fn report(ours: f64, second_peer: Result<f64>) -> Report {
        let row = |name, targets, rate: Result<f64>| {
            let figures = rate.map(|rate| Figures::default().with("rate", rate));
            (Row { name, work: Work::Footprint(Probe::Start), targets }, figures)
        };
        Report(vec![
            row("a", vec![], Ok(10.0)),
            row("b", vec![], second_peer),
            row("ours", vec![at_least("rate", 15.0).times(&["a", "b"])], Ok(ours)),
        ])
    }

    #[test]
    fn a_target_is_held_against_the_best_baseline() {
        assert!(!report(300.0, Ok(20.0)).has_miss());
        assert!(report(299.0, Ok(20.0)).has_miss());
        assert!(report(149.0, Ok(5.0)).has_miss());
    }

    #[test]
    fn a_failed_row_hides_no_other_and_grants_no_target() {
        let report = report(300.0, Err(anyhow!("it broke")));
        let text = report.to_string();
        assert!(report.has_failure() && text.contains("it broke"), "{text}");
        assert!(text.contains("| ours | rate: 300 |  |"), "{text}");
    }
}
