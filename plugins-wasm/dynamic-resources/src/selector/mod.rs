//! CEL selectors: which devices a class's and a request's expressions match.

mod functions;
mod opaque;
mod quantity;
mod subject;
#[cfg(test)]
mod tests;
mod version;

pub use subject::{Attribute, Subject};

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cel::{
    Context, DeclarationError, Env, ExecutionError, Interrupt, Program, RuntimeOptions, Value,
    extensions,
};

use crate::budget::{Exhausted, Steps};
use crate::claim::Selector;

const MAX_PROGRAMS: usize = 256;
const MAX_ANSWERS: usize = 16;
/// The API server admits selectors that cost up to a million, and a turn of a loop costs a few.
const MAX_ITERATIONS: u64 = 500_000;
/// What counts as one step of a search's budget.
const STEPS_FOR_ITERATION: u64 = 8;
const BYTES_FOR_STEP: u64 = 16;
/// A slice has no more devices than this.
const MAX_RANGE: usize = 128;
/// Functions whose work can grow with the square of the expression's size. No hook counts that work.
const QUADRATIC: [&str; 5] = ["distinct", "range", "replace", "sets", "sort"];
const ADVICE: &str = ". consider using CEL optional chaining (.? followed by orValue()) or guarding the check with has() for optional fields";

/// A compiled expression, or why it cannot be compiled.
type Compiled = Rc<Result<Program, String>>;

thread_local! {
    static ENV: Result<Arc<Env>, String> = environment().map(Arc::new).map_err(|error| error.to_string());
    static PROGRAMS: RefCell<BTreeMap<String, Compiled>> = RefCell::default();
}

/// A device that the selectors match, or on which one of them fails.
#[derive(Clone)]
pub struct Match {
    pub offer: usize,
    pub mishap: Option<Rc<Mishap>>,
}

/// The failure of one selector.
pub struct Mishap {
    pub is_of_class: bool,
    position: usize,
    /// "compile" or "runtime".
    stage: &'static str,
    cause: String,
}

/// The selectors of a class and of a request.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub class: &'a [Selector],
    pub own: &'a [Selector],
}

/// The latest answers for one list of devices.
#[derive(Default)]
pub struct Matches(Vec<Answer>);

struct Answer {
    class: Vec<Selector>,
    own: Vec<Selector>,
    matches: Rc<[Match]>,
}

/// Counts the turns of an expression's loops, and stops it once they are too many.
struct Turns {
    taken: AtomicU64,
    allowed: u64,
}

impl Interrupt for Turns {
    fn is_interrupted(&self) -> bool {
        self.taken.fetch_add(1, Relaxed) >= self.allowed
    }
}

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(
        RuntimeOptions::default()
            .with_max_iterations(MAX_ITERATIONS)
            .with_interrupt_check_frequency(1),
    );
    env.add_extension(extensions::bindings)?;
    env.add_library(extensions::Lists::default().with_max_range_size(MAX_RANGE))?;
    env.add_extension(extensions::network)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    env.add_extension(functions::add)?;
    env.add_extension(quantity::add)?;
    env.add_extension(version::add)?;
    Ok(env)
}

impl Matches {
    /// The answer that is known for the key, or else the one that `find` gives.
    pub fn get_or_find(
        &mut self,
        key: Key,
        find: impl FnOnce() -> Result<Vec<Match>, Exhausted>,
    ) -> Result<Rc<[Match]>, Exhausted> {
        if let Some(known) = self
            .0
            .iter()
            .find(|it| it.class == key.class && it.own == key.own)
        {
            return Ok(known.matches.clone());
        }
        let matches: Rc<[Match]> = find()?.into();
        if self.0.len() == MAX_ANSWERS {
            self.0.remove(0);
        }
        self.0.push(Answer {
            class: key.class.into(),
            own: key.own.into(),
            matches: matches.clone(),
        });
        Ok(matches)
    }
}

/// Runs the selectors on each device. A match's `offer` is the device's position.
pub fn run<'a>(
    key: Key,
    devices: impl Iterator<Item = &'a Subject>,
    steps: &mut Steps,
) -> Result<Vec<Match>, Exhausted> {
    let selectors = key.class.iter().chain(key.own);
    let sources: Vec<&str> = selectors
        .map(|selector| &*selector.cel.expression)
        .collect();
    let mut matches = Vec::new();
    for (offer, device) in devices.enumerate() {
        match test(&sources, device, steps)? {
            Ok(false) => {}
            Ok(true) => matches.push(Match {
                offer,
                mishap: None,
            }),
            Err(mut mishap) => {
                mishap.is_of_class = mishap.position < key.class.len();
                mishap.position = mishap
                    .position
                    .checked_sub(key.class.len())
                    .unwrap_or(mishap.position);
                matches.push(Match {
                    offer,
                    mishap: Some(Rc::new(mishap)),
                });
            }
        }
    }
    Ok(matches)
}

/// The steps of one run, and of each turn of a loop in it.
fn prices(source: &str) -> (u64, u64) {
    let size = source.len() as u64 / BYTES_FOR_STEP;
    if !QUADRATIC.iter().any(|name| source.contains(name)) {
        return (size, STEPS_FOR_ITERATION);
    }
    let range = if source.contains("range") {
        MAX_RANGE as u64 / 2
    } else {
        0
    };
    let price = STEPS_FOR_ITERATION + (size * 2 + range).pow(2) / 8;
    (price, price)
}

fn compile(source: &str) -> Compiled {
    PROGRAMS.with_borrow_mut(|programs| {
        if let Some(known) = programs.get(source) {
            return known.clone();
        }
        if programs.len() == MAX_PROGRAMS {
            programs.clear();
        }
        let first_line = |error: cel::ParseErrors| {
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let program = Rc::new(
            ENV.with(Clone::clone)
                .and_then(|env| env.compile(source).map_err(first_line)),
        );
        programs.insert(source.into(), program.clone());
        program
    })
}

/// Whether every expression is true of the device. The first that is false ends the test.
fn test(
    sources: &[&str],
    device: &Subject,
    steps: &mut Steps,
) -> Result<Result<bool, Mishap>, Exhausted> {
    for (position, source) in sources.iter().enumerate() {
        let (price_of_run, price_of_turn) = prices(source);
        steps.spend(price_of_run)?;
        let program = compile(source);
        let mishap = |stage, cause| {
            Ok(Err(Mishap {
                is_of_class: false,
                position,
                stage,
                cause,
            }))
        };
        let (program, env) = match (&*program, ENV.with(Clone::clone)) {
            (Ok(program), Ok(env)) => (program, env),
            (Err(cause), _) => return mishap("compile", cause.clone()),
            (_, Err(cause)) => return mishap("compile", cause),
        };
        let turns = Turns {
            taken: AtomicU64::new(0),
            allowed: steps.left() / price_of_turn,
        };
        let mut context = Context::with_env(env);
        context.set_interrupt(&turns);
        context.add_variable_as_val("device", device.variable());
        let outcome = program.execute(&context);
        steps.spend(turns.taken.load(Relaxed) * price_of_turn)?;
        match outcome {
            Ok(Value::Bool(true)) => {}
            Ok(Value::Bool(false)) => return Ok(Ok(false)),
            Ok(other) => {
                return mishap(
                    "runtime",
                    format!(
                        "CEL result of type {} could not be converted to bool",
                        other.type_of()
                    ),
                );
            }
            Err(ExecutionError::NoSuchKey(key)) => {
                return mishap("runtime", format!("no such key: {key}"));
            }
            Err(ExecutionError::NoSuchOverload(_) | ExecutionError::ValuesNotComparable(..)) => {
                return mishap("runtime", "no such overload".into());
            }
            Err(error) => return mishap("runtime", error.to_string()),
        }
    }
    Ok(Ok(true))
}

impl Mishap {
    /// In kube-scheduler's words. Its later versions name the device, and give advice.
    pub fn describe(&self, device: Option<&String>) -> String {
        let Self {
            position,
            stage,
            cause,
            ..
        } = self;
        match device.filter(|_| *stage == "runtime") {
            None => format!("selector #{position}: CEL {stage} error: {cause}"),
            Some(device) => {
                let advice = if cause.starts_with("no such key") {
                    ADVICE
                } else {
                    ""
                };
                format!(
                    "selector #{position} on device {device}: CEL {stage} error: {cause}{advice}"
                )
            }
        }
    }
}
