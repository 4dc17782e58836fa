//! Kubernetes' CEL libraries for regular expressions and lists.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use cel::common::types::{CelBool, CelInt, CelList, CelString, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};
use regex_lite::Regex;

const MAX_PATTERNS: usize = 64;

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

thread_local! {
    /// Compiling a pattern takes a hundred times as long as matching it.
    static PATTERNS: RefCell<BTreeMap<String, Regex>> = RefCell::default();
}

pub fn add(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(env, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_member_overload!(env, fn find_some: (CelString, CelString, CelInt) -> Result<CelList>, name = "findAll")?;
    env.add_member_overload("isSorted", "list.isSorted()", LIST_TYPE, vec![], is_sorted)?;
    env.add_member_overload("sum", "list.sum()", LIST_TYPE, vec![], sum)?;
    env.add_member_overload("min", "list.min()", LIST_TYPE, vec![], |list| {
        extreme(list, Ordering::Less)
    })?;
    env.add_member_overload("max", "list.max()", LIST_TYPE, vec![], |list| {
        extreme(list, Ordering::Greater)
    })?;
    env.add_member_overload(
        "indexOf",
        "list.indexOf(dyn)",
        LIST_TYPE,
        vec![DYN_TYPE],
        index_of,
    )?;
    env.add_member_overload(
        "lastIndexOf",
        "list.lastIndexOf(dyn)",
        LIST_TYPE,
        vec![DYN_TYPE],
        last_index_of,
    )
}

fn with_pattern<T>(
    pattern: &CelString,
    search: impl FnOnce(&Regex) -> T,
) -> Result<T, ExecutionError> {
    let pattern = pattern.inner();
    PATTERNS.with_borrow_mut(|patterns| {
        if !patterns.contains_key(pattern) {
            if patterns.len() == MAX_PATTERNS {
                patterns.clear();
            }
            let compiled = Regex::new(pattern)
                .map_err(|error| ExecutionError::function_error("matches", error))?;
            patterns.insert(pattern.into(), compiled);
        }
        Ok(search(&patterns[pattern]))
    })
}

fn matches(text: &CelString, pattern: &CelString) -> Result<CelBool, ExecutionError> {
    with_pattern(pattern, |regex| regex.is_match(text.inner()).into())
}

fn find(text: &CelString, pattern: &CelString) -> Result<CelString<'static>, ExecutionError> {
    with_pattern(pattern, |regex| {
        regex
            .find(text.inner())
            .map_or("", |found| found.as_str())
            .to_owned()
            .into()
    })
}

fn find_all(text: &CelString, pattern: &CelString) -> Result<CelList<'static>, ExecutionError> {
    find_some(text, pattern, &CelInt::from(-1))
}

/// A negative limit is none.
fn find_some(
    text: &CelString,
    pattern: &CelString,
    limit: &CelInt,
) -> Result<CelList<'static>, ExecutionError> {
    let limit = usize::try_from(*limit.inner()).unwrap_or(usize::MAX);
    with_pattern(pattern, |regex| {
        let found = regex.find_iter(text.inner()).take(limit);
        let found =
            found.map(|found| Box::new(CelString::from(found.as_str().to_owned())) as Box<dyn Val>);
        found.collect::<Vec<_>>().into()
    })
}

/// The items of the list that a method is called on.
fn items<'a, 'v>(arguments: &'a [CowVal<'_, 'v>]) -> Vec<&'a (dyn Val + 'v)> {
    let mut items = Vec::new();
    if let Some(list) = arguments.first().and_then(|list| list.as_iterable()) {
        let mut iterator = list.iter();
        while let Some(item) = iterator.next() {
            items.push(item);
        }
    }
    items
}

fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    let error = || ExecutionError::function_error("compare", "the list's items have no order");
    a.as_comparer().ok_or_else(error)?.compare(b)
}

fn is_sorted<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let mut is_sorted = true;
    for pair in items(&arguments).windows(2) {
        is_sorted &= compare(pair[0], pair[1])?.is_le();
    }
    Ok(CowVal::owned(CelBool::from(is_sorted)))
}

fn sum<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let mut items = items(&arguments).into_iter();
    let mut sum: Box<dyn Val + 'v> = items
        .next()
        .map_or_else(|| Box::new(CelInt::from(0)), Val::clone_as_boxed);
    for item in items {
        let error = || ExecutionError::function_error("sum", "the list's items cannot be added");
        let next = sum.as_adder().ok_or_else(error)?.add(item)?.into_owned();
        sum = next;
    }
    Ok(CowVal::Owned(sum))
}

/// The item that compares in this way with all the others.
fn extreme<'b, 'v>(arguments: Arguments<'b, 'v>, wanted: Ordering) -> Answer<'b, 'v> {
    let mut items = items(&arguments).into_iter();
    let mut best = items
        .next()
        .ok_or_else(|| ExecutionError::function_error("min or max", "the list is empty"))?;
    for item in items {
        if compare(item, best)? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone_as_boxed()))
}

fn index_of<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    as_index(
        items(&arguments)
            .iter()
            .position(|item| item.equals(arguments[1].as_ref())),
    )
}

fn last_index_of<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    as_index(
        items(&arguments)
            .iter()
            .rposition(|item| item.equals(arguments[1].as_ref())),
    )
}

fn as_index<'b, 'v>(position: Option<usize>) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(
        position.map_or(-1, |position| position as i64),
    )))
}
