use std::cell::OnceCell;

/// Values that are fetched on first use. It only grows, so what it lends out stays put.
pub(crate) struct Lazy<T>(OnceCell<Box<Entry<T>>>);

struct Entry<T> {
    key: Box<str>,
    value: T,
    rest: Lazy<T>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceCell::new())
    }
}

impl<T> Lazy<T> {
    #[inline]
    pub fn get(&self, key: &str, fetch: impl FnOnce() -> T) -> &T {
        let mut list = self;
        while let Some(entry) = list.0.get() {
            if is_same(entry.key.as_bytes(), key.as_bytes()) {
                return &entry.value;
            }
            list = &entry.rest;
        }
        list.append(key, fetch)
    }

    #[cold]
    fn append(&self, key: &str, fetch: impl FnOnce() -> T) -> &T {
        &self
            .0
            .get_or_init(|| {
                Box::new(Entry {
                    key: key.into(),
                    value: fetch(),
                    rest: Self::default(),
                })
            })
            .value
    }
}

/// In wasm `==` calls a loop over single bytes, and this runs for each node.
#[inline]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    let (a_words, a_rest) = a.as_chunks::<8>();
    let (b_words, b_rest) = b.as_chunks::<8>();
    a.len() == b.len()
        && a_words
            .iter()
            .zip(b_words)
            .all(|(a, b)| u64::from_ne_bytes(*a) == u64::from_ne_bytes(*b))
        && a_rest.iter().zip(b_rest).all(|(a, b)| a == b)
}

/// A [`Lazy`] by resource name. For a literal common name, the search is compiled away.
pub(crate) struct ByResource<T> {
    common: [OnceCell<T>; 3],
    others: Lazy<T>,
}

impl<T> Default for ByResource<T> {
    fn default() -> Self {
        Self {
            common: Default::default(),
            others: Lazy::default(),
        }
    }
}

impl<T> ByResource<T> {
    #[inline(always)]
    pub fn get(&self, resource: &str, fetch: impl FnOnce() -> T) -> &T {
        match resource {
            "cpu" => self.common[0].get_or_init(fetch),
            "memory" => self.common[1].get_or_init(fetch),
            "pods" => self.common[2].get_or_init(fetch),
            _ => self.others.get(resource, fetch),
        }
    }
}
