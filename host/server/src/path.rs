//! Gives each path one spelling. Clients join base URIs and routes in many ways, and the router
//! matches exactly.

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// All but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Drops empty segments and a leading `v1`, and escapes only what has to be. The query stays.
pub fn normalize(uri: Uri) -> Uri {
    let mut segments = uri
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
        .peekable();
    segments.next_if(|first| first == "v1");

    let mut normalized = String::with_capacity(uri.path().len());
    for segment in segments {
        normalized.push('/');
        normalized.extend(utf8_percent_encode(&segment, ESCAPED));
    }
    if normalized == uri.path() {
        return uri;
    }
    if let Some(query) = uri.query() {
        normalized.push('?');
        normalized.push_str(query);
    }
    // What is empty, or too long once it is escaped, becomes `/`, which has no route.
    Uri::try_from(normalized).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_becomes_the_same() {
        for (given, expected) in [
            ("/pods", "/pods"),
            ("//v1/pods//a/b/?force=true", "/pods/a/b?force=true"),
            ("/%761/p%6Fds", "/pods"),
            ("/v1/v1/pods", "/v1/pods"),
            ("/pods/a%2fb/%ff", "/pods/a%2Fb/%EF%BF%BD"),
            ("/v1/", "/"),
        ] {
            assert_eq!(normalize(Uri::from_static(given)).to_string(), expected);
        }
    }
}
