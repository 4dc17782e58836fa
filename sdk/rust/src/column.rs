use std::cell::OnceCell;

use crate::bindings::imports::berth::plugin::types::Scope;
use crate::imports::nodes;
use crate::{Result, Verdict, Verdicts};

/// One value for each node. Equal values share an id, so each is fetched and judged only once.
pub struct Column {
    name: String,
    ids: Vec<u32>,
    texts: OnceCell<Vec<OnceCell<String>>>,
}

impl Column {
    pub(crate) fn fetch(name: String, scope: Scope) -> Self {
        Self {
            ids: nodes::values(&name, scope),
            name,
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
        let texts = self
            .texts
            .get_or_init(|| vec![OnceCell::new(); self.id_limit()]);
        (id != 0).then(|| {
            texts[id as usize]
                .get_or_init(|| nodes::text(&self.name, id))
                .as_str()
        })
    }

    /// For each node, whether its value is one of these. No text is fetched.
    pub fn is_any_of(&self, values: &[impl AsRef<str>]) -> Vec<bool> {
        let mut found = vec![false; self.ids.len()];
        for wanted in values
            .iter()
            .map(|value| nodes::id_of(&self.name, value.as_ref()))
            .filter(|id| *id != 0)
        {
            found
                .iter_mut()
                .zip(&self.ids)
                .for_each(|(found, id)| *found |= *id == wanted);
        }
        found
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
                unknown => *unknown.insert(compute(
                    (*id != 0).then(|| nodes::text(&self.name, *id)).as_deref(),
                )?),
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
