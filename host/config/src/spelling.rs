//! Suggests the word that was meant, for an unknown key, value or plugin.

/// The valid word that is most like a mistyped one, if any is close.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness =
        |word: &str| strsim::normalized_damerau_levenshtein(&typed, &word.to_lowercase());
    let scored = valid.into_iter().map(|word| (likeness(word), word));
    scored
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, word)| word)
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`", from the host or from a plugin.
///
/// Also returns the unknown word. Any other message comes back as it is.
pub fn with_suggestion(message: &str) -> (String, Option<&str>) {
    let rewritten = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(opening, noun)| {
            let (typed, expected) = message.split_once(opening)?.1.split_once("`, ")?;
            let valid: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
            let advice = match nearest(typed, valid.iter().copied()) {
                Some(word) => format!("did you mean `{word}`?"),
                None if valid.is_empty() => format!("no {noun} is valid here"),
                None => format!("the valid ones are {}", valid.join(", ")),
            };
            Some((format!("unknown {noun} `{typed}`; {advice}"), Some(typed)))
        });
    // A position in JSON that the user never saw would mislead.
    rewritten.unwrap_or_else(|| {
        (
            message
                .split(" at line 1 column ")
                .next()
                .unwrap_or(message)
                .to_owned(),
            None,
        )
    })
}
