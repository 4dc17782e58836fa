use std::cell::OnceCell;

use crate::bindings::imports::berth::plugin::types::Scope;
use crate::imports::nodes;
use crate::{Result, Verdict, Verdicts};

/// With this many nodes and distinct values, one call for all texts is cheaper than one for each.
const MANY_NODES: usize = 256;
const MANY_VALUES: usize = 64;

/// One value for each node. Equal values share an id, so each is fetched and judged only once.
pub struct Column {
    name: String,
    ids: Vec<u32>,
    all_texts: OnceCell<AllTexts>,
    /// By id, those that `all_texts` lacks.
    texts: OnceCell<Vec<OnceCell<String>>>,
}

/// The answer of `nodes.all-texts`, with where each id's entry ends.
#[derive(Default)]
struct AllTexts {
    joined: String,
    ends: Vec<usize>,
}

impl AllTexts {
    #[inline]
    fn get(&self, id: u32) -> Option<&str> {
        let end = *self.ends.get(id as usize)?;
        let start = self.ends.get((id as usize).checked_sub(1)?)? + 1;
        self.joined.get(start..end).filter(|text| !text.is_empty())
    }
}

impl Column {
    pub(crate) fn fetch(name: String, scope: Scope) -> Self {
        Self {
            ids: nodes::values(&name, scope),
            name,
            all_texts: OnceCell::new(),
            texts: OnceCell::new(),
        }
    }

    /// Small numbers, with 0 for a node that has no value. In one evaluation, every batch has the same ids.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// One more than the largest id: the length of a table with an entry for each value.
    pub fn id_limit(&self) -> usize {
        self.ids.iter().fold(0, |largest, id| largest.max(*id)) as usize + 1
    }

    /// The value of the node at a position: a string as it is, anything else as JSON.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&str> {
        let id = self.ids[position];
        if id == 0 {
            return None;
        }
        Some(
            self.all_texts()
                .get(id)
                .unwrap_or_else(|| self.single_text(id)),
        )
    }

    #[inline]
    fn all_texts(&self) -> &AllTexts {
        self.all_texts.get_or_init(|| {
            if self.ids.len() < MANY_NODES || self.id_limit() <= MANY_VALUES {
                return AllTexts::default();
            }
            let joined = nodes::all_texts(&self.name);
            let mut ends = Vec::with_capacity(self.ids.len() + 1);
            for (position, byte) in joined.bytes().enumerate() {
                if byte == 0 {
                    ends.push(position);
                }
            }
            AllTexts { joined, ends }
        })
    }

    #[inline]
    fn single_text(&self, id: u32) -> &str {
        let texts = self
            .texts
            .get_or_init(|| vec![OnceCell::new(); self.id_limit()]);
        texts[id as usize].get_or_init(|| nodes::text(&self.name, id))
    }

    /// For each node, whether its value is one of these. No text is fetched.
    pub fn is_any_of(&self, values: &[impl AsRef<str>]) -> Vec<bool> {
        let wanted = values
            .iter()
            .map(|value| nodes::id_of(&self.name, value.as_ref()));
        let wanted: Vec<u32> = wanted.filter(|id| *id != 0).collect();
        if let [only] = *wanted {
            return self.ids.iter().map(|id| *id == only).collect();
        }
        let mut is_wanted = vec![false; self.id_limit()];
        for id in wanted {
            if let Some(is_wanted) = is_wanted.get_mut(id as usize) {
                *is_wanted = true;
            }
        }
        self.ids.iter().map(|id| is_wanted[*id as usize]).collect()
    }

    /// A result for each node, computed once for each distinct value.
    pub fn map<T: Copy>(
        &self,
        mut compute: impl FnMut(Option<&str>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut by_id = vec![None; self.id_limit()];
        let mut results = Vec::with_capacity(self.ids.len());
        for id in &self.ids {
            results.push(match &mut by_id[*id as usize] {
                Some(result) => *result,
                unknown => *unknown.insert(match (id, self.all_texts().get(*id)) {
                    (0, _) => compute(None)?,
                    (_, Some(text)) => compute(Some(text))?,
                    // It is not kept, since all of them together could outgrow the plugin's memory.
                    (_, None) => compute(Some(&nodes::text(&self.name, *id)))?,
                }),
            });
        }
        Ok(results)
    }

    /// A verdict for each node, computed once for each distinct value.
    pub fn judge(
        &self,
        mut judge: impl FnMut(Option<&str>) -> Result<Verdict>,
    ) -> Result<Verdicts> {
        let mut verdicts = Verdicts::passing(0);
        verdicts.codes = self.map(|value| Ok(verdicts.code_of(judge(value)?)))?;
        Ok(verdicts)
    }
}
