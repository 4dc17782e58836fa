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

use crate::budget::{Budget, Exhausted};
use crate::claim::Selector;

const MAX_PROGRAMS: usize = 256;
const MAX_LISTS_IN_POOL: usize = 16;
/// The API server admits selectors that cost up to a million, and a turn of a loop costs a few.
const MAX_ITERATIONS: u64 = 500_000;
/// What counts as one step of a search's budget.
const STEPS_FOR_ITERATION: u64 = 8;
const BYTES_FOR_STEP: u64 = 16;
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

/// Which selectors were asked, and of which of a pool's devices.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub class: &'a [Selector],
    pub own: &'a [Selector],
    /// Whether devices that are in use were asked too.
    pub takes_any: bool,
}

/// The latest answers for one pool.
#[derive(Default)]
pub struct Matches(Vec<Answer>);

struct Answer {
    class: Vec<Selector>,
    own: Vec<Selector>,
    takes_any: bool,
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
    env.add_extension(extensions::lists)?;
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
    /// `devices` are those that the key stands for, each with its position among the pool's offers.
    pub fn find<'a>(
        &mut self,
        key: Key,
        devices: impl Iterator<Item = (usize, &'a Subject)>,
        budget: &mut Budget,
    ) -> Result<Rc<[Match]>, Exhausted> {
        let is_it = |it: &&Answer| {
            it.takes_any == key.takes_any && it.class == key.class && it.own == key.own
        };
        if let Some(known) = self.0.iter().find(is_it) {
            return Ok(known.matches.clone());
        }
        let selectors = || {
            key.class
                .iter()
                .chain(key.own)
                .map(|selector| &selector.cel.expression)
        };
        let programs: Vec<Compiled> = selectors().map(|source| compile(source)).collect();
        let steps = selectors().map(|source| source.len() as u64).sum::<u64>() / BYTES_FOR_STEP;
        let mut matches = Vec::new();
        for (offer, device) in devices {
            budget.spend(steps)?;
            match test(&programs, device, budget)? {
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
        if self.0.len() == MAX_LISTS_IN_POOL {
            self.0.remove(0);
        }
        let matches: Rc<[Match]> = matches.into();
        self.0.push(Answer {
            class: key.class.into(),
            own: key.own.into(),
            takes_any: key.takes_any,
            matches: matches.clone(),
        });
        Ok(matches)
    }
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

/// Whether every program is true of the device. The first that is false ends the test.
fn test(
    programs: &[Compiled],
    device: &Subject,
    budget: &mut Budget,
) -> Result<Result<bool, Mishap>, Exhausted> {
    for (position, program) in programs.iter().enumerate() {
        let mishap = |stage, cause| {
            Ok(Err(Mishap {
                is_of_class: false,
                position,
                stage,
                cause,
            }))
        };
        let (program, env) = match (&**program, ENV.with(Clone::clone)) {
            (Ok(program), Ok(env)) => (program, env),
            (Err(cause), _) => return mishap("compile", cause.clone()),
            (_, Err(cause)) => return mishap("compile", cause),
        };
        let turns = Turns {
            taken: AtomicU64::new(0),
            allowed: budget.left() / STEPS_FOR_ITERATION,
        };
        let mut context = Context::with_env(env);
        context.set_interrupt(&turns);
        context.add_variable_as_val("device", device.variable());
        let outcome = program.execute(&context);
        budget.spend(turns.taken.load(Relaxed) * STEPS_FOR_ITERATION)?;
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
