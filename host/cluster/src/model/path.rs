//! The paths by which plugins, and their declarations, name a field of an object.

/// Names a part of an object: `spec.taints`, or `metadata.labels[example.com/tier]`.
///
/// It iterates over its keys. The empty path is the whole object.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a>(&'a str);

impl<'a> Path<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// Whether `inner` is this path or lies under it.
    pub fn covers(mut self, mut inner: Path<'_>) -> bool {
        self.all(|key| inner.next() == Some(key))
    }

    /// Whether it is free of empty keys and unclosed brackets.
    ///
    /// Any text can be iterated over, but with those mistakes it would silently name nothing.
    pub fn is_well_formed(mut self) -> bool {
        let brackets_match = self.0.matches('[').count() == self.0.matches(']').count();
        brackets_match && !self.0.ends_with('.') && self.all(|key| !key.is_empty())
    }
}

impl<'a> Iterator for Path<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        if self.0.is_empty() {
            return None;
        }
        let (key, rest) = match self.0.strip_prefix('[') {
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None => {
                let end = self.0.bytes().position(|byte| byte == b'.' || byte == b'[');
                self.0.split_at(end.unwrap_or(self.0.len()))
            }
        };
        self.0 = rest.strip_prefix('.').unwrap_or(rest);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::Path;

    #[test]
    fn brackets_keep_a_key_with_dots_whole() {
        let keys: Vec<_> = Path::new("metadata.labels[example.com/a].b").collect();
        assert_eq!(keys, ["metadata", "labels", "example.com/a", "b"]);
    }

    #[test]
    fn a_path_covers_whole_keys_only() {
        let covers = |outer, inner| Path::new(outer).covers(Path::new(inner));
        assert!(covers("", "spec"));
        assert!(covers("metadata.labels", "metadata.labels[a.b]"));
        assert!(covers("metadata.labels[app]", "metadata.labels.app"));
        assert!(!covers("metadata.name", "metadata.namespace"));
        assert!(!covers("metadata.labels", "metadata"));
    }

    #[test]
    fn empty_keys_and_open_brackets_are_malformed() {
        for text in ["a..b", ".a", "a.", "a[b", "a[]"] {
            assert!(!Path::new(text).is_well_formed(), "{text}");
        }
        assert!(Path::new("a[b.c]").is_well_formed());
    }
}
