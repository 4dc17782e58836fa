//! The usual ways to map raw scores to 0 to 100.

/// The lowest and the highest score.
pub fn range(scores: &[f64]) -> (f64, f64) {
    // Unlike `f64::min`, a plain comparison is one instruction, and four lanes of them are vectorised.
    let lower = |a: f64, b: f64| if b < a { b } else { a };
    let higher = |a: f64, b: f64| if a < b { b } else { a };
    let (chunks, rest) = scores.as_chunks::<4>();
    let mut lows = [f64::INFINITY; 4];
    let mut highs = [f64::NEG_INFINITY; 4];
    for chunk in chunks {
        lows = std::array::from_fn(|lane| lower(lows[lane], chunk[lane]));
        highs = std::array::from_fn(|lane| higher(highs[lane], chunk[lane]));
    }
    let low = lows.iter().chain(rest).copied().fold(f64::INFINITY, lower);
    (
        low,
        highs
            .iter()
            .chain(rest)
            .copied()
            .fold(f64::NEG_INFINITY, higher),
    )
}

/// For scores of 0 or more: the highest becomes 100, and 0 stays 0.
pub fn share_of_highest(scores: &mut [f64]) {
    let (_, high) = range(scores);
    if high > 0.0 {
        scores
            .iter_mut()
            .for_each(|score| *score = *score / high * 100.0);
    }
}

/// The lowest becomes 0 and the highest 100. Equal scores all become 0.
pub fn stretch(scores: &mut [f64]) {
    let (low, high) = range(scores);
    let span = if high > low { high - low } else { 1.0 };
    scores
        .iter_mut()
        .for_each(|score| *score = (*score - low) / span * 100.0);
}

/// Follows one of the others when a lower raw score is better.
pub fn reverse(scores: &mut [f64]) {
    scores.iter_mut().for_each(|score| *score = 100.0 - *score);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(normalize: fn(&mut [f64]), mut scores: [f64; 5]) -> [f64; 5] {
        normalize(&mut scores);
        scores
    }

    #[test]
    fn scores_end_between_0_and_100() {
        assert_eq!(
            after(share_of_highest, [1.0, 2.0, 0.0, 2.0, 4.0]),
            [25.0, 50.0, 0.0, 50.0, 100.0]
        );
        assert_eq!(
            after(stretch, [2.0, 0.0, -1.0, 0.0, -2.0]),
            [100.0, 50.0, 25.0, 50.0, 0.0]
        );
        assert_eq!(after(share_of_highest, [0.0; 5]), [0.0; 5]);
        assert_eq!(after(stretch, [7.0; 5]), [0.0; 5]);
    }
}
