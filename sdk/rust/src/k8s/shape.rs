use serde::Deserialize;

use crate::Result;

/// A broken line from utilization to score, written as kube-scheduler's arguments write a `shape`.
#[derive(Default, Deserialize)]
pub struct Shape(Vec<Point>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Point {
    utilization: u8,
    score: u8,
}

impl Shape {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn validate(&self) -> Result<()> {
        if self
            .0
            .iter()
            .any(|point| point.utilization > 100 || point.score > 10)
        {
            return Err(
                "a point of the shape has a utilization from 0 to 100 and a score from 0 to 10"
                    .into(),
            );
        }
        if !self.0.is_sorted_by(|a, b| a.utilization < b.utilization) {
            return Err("the points of the shape must be in order of rising utilization".into());
        }
        Ok(())
    }

    /// From 0 to 100, for a utilization in percent.
    ///
    /// It truncates as kube-scheduler does: on a steep shape a fraction is worth several points.
    #[inline]
    pub fn score(&self, percent: f64) -> f64 {
        let percent = percent as i32;
        let point = |point: &Point| (i32::from(point.utilization), i32::from(point.score) * 10);
        let after = self
            .0
            .iter()
            .map(point)
            .find(|(utilization, _)| percent <= *utilization);
        let before = self
            .0
            .iter()
            .map(point)
            .rfind(|(utilization, _)| *utilization < percent);
        f64::from(match (before, after) {
            (Some((x0, y0)), Some((x1, y1))) => y0 + (y1 - y0) * (percent - x0) / (x1 - x0),
            _ => before.or(after).map_or(0, |(_, score)| score),
        })
    }
}
