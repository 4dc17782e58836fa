//! Turns the values of a column into small numbers, so that a plugin judges each distinct value once.

use foldhash::HashMap;

use crate::Name;

/// A guest has little memory, and for long values a call each costs next to nothing.
const MAX_JOINED_BYTES: usize = 1 << 20;

/// Gives equal values one small id. Ids are counted and reused, so churn does not grow the table.
#[derive(Default)]
pub(crate) struct Interner {
    ids: HashMap<Name, u32>,
    /// The value of id `n` is at `n - 1`, with its number of users. Id 0 means absent.
    values: Vec<(Name, u32)>,
    free: Vec<u32>,
    /// What `joined` last returned, until a value comes or goes.
    joined: Option<Name>,
    pub text_bytes: usize,
}

impl Interner {
    /// The id of a value, which stays taken until it is released as often.
    pub fn acquire(&mut self, value: Option<&str>) -> u32 {
        let Some(value) = value else { return 0 };
        let id = match self.ids.get(value) {
            Some(id) => *id,
            None => self.insert(value),
        };
        self.share(id)
    }

    /// Takes an id that is in use once more, without looking at its value.
    pub fn share(&mut self, id: u32) -> u32 {
        if id != 0 {
            let (_, users) = &mut self.values[id as usize - 1];
            *users += 1;
        }
        id
    }

    fn insert(&mut self, value: &str) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.values.push(Default::default());
            self.values.len() as u32
        });
        self.text_bytes += value.len();
        self.joined = None;
        let value = Name::from(value);
        self.values[id as usize - 1] = (value.clone(), 0);
        self.ids.insert(value, id);
        id
    }

    pub fn release(&mut self, id: u32) {
        if id == 0 {
            return;
        }
        let (value, users) = &mut self.values[id as usize - 1];
        *users -= 1;
        if *users == 0 {
            self.text_bytes -= value.len();
            self.joined = None;
            self.ids.remove(&std::mem::take(value));
            self.free.push(id);
        }
    }

    /// See [`Cluster::all_texts`](super::Cluster::all_texts).
    pub fn joined(&mut self) -> Name {
        if self.text_bytes > MAX_JOINED_BYTES {
            return Name::default();
        }
        let join = || {
            let mut joined = String::from('\0');
            for (value, _) in &self.values {
                if !value.contains('\0') {
                    joined.push_str(value);
                }
                joined.push('\0');
            }
            joined.into()
        };
        self.joined.get_or_insert_with(join).clone()
    }

    pub fn id_of(&self, value: &str) -> u32 {
        self.ids.get(value).copied().unwrap_or(0)
    }

    pub fn get(&self, id: u32) -> Option<&Name> {
        let (value, users) = self.values.get(id.checked_sub(1)? as usize)?;
        (*users > 0).then_some(value)
    }
}
