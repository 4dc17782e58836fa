//! The table that each comparison prints.

use std::fmt;

/// The runs of two sides, shown as medians with their ranges, and the ratio of the medians.
pub struct Figures<'a, const N: usize> {
    measures: [&'a str; N],
    sides: [(&'a str, Vec<[f64; N]>); 2],
}

impl<'a, const N: usize> Figures<'a, N> {
    pub fn new(measures: [&'a str; N], sides: [&'a str; 2]) -> Self {
        Self {
            measures,
            sides: sides.map(|name| (name, Vec::new())),
        }
    }

    pub fn add(&mut self, side: usize, run: [f64; N]) {
        self.sides[side].1.push(run);
    }
}

impl<const N: usize> fmt::Display for Figures<'_, N> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "  {:18} {:>26} {:>26} {:>8}",
            "", self.sides[0].0, self.sides[1].0, "ratio"
        )?;
        for (position, measure) in self.measures.iter().enumerate() {
            write!(out, "  {measure:18}")?;
            let mut medians = Vec::new();
            for (_, runs) in self.sides.iter().filter(|(_, runs)| !runs.is_empty()) {
                let mut values: Vec<_> = runs.iter().map(|run| run[position]).collect();
                values.sort_by(f64::total_cmp);
                let low = values[0];
                let median = values[values.len() / 2];
                let high = values[values.len() - 1];
                write!(
                    out,
                    " {:>26}",
                    format!("{} ({}–{})", short(median), short(low), short(high))
                )?;
                medians.push(median);
            }
            match *medians {
                [first, second] if first >= second / 2.0 && second > 0.0 => {
                    writeln!(out, " {:>8}", format!("{:.2}×", first / second))
                }
                [first, second] if first > 0.0 => {
                    writeln!(out, " {:>8}", format!("1/{}", short(second / first)))
                }
                _ => writeln!(out),
            }?;
        }
        Ok(())
    }
}

/// A number with about three significant figures.
fn short(value: f64) -> String {
    let decimals = if value == 0.0 || value >= 100.0 {
        0
    } else if value >= 10.0 {
        1
    } else {
        2
    };
    format!("{value:.decimals$}")
}
