//! Connects the traits to the module's exports.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::thread::LocalKey;

use crate::bindings::configure::exports::berth::plugin::configure;
use crate::bindings::filter::exports::berth::plugin::{filter, pre_filter};
use crate::bindings::normalize::exports::berth::plugin::normalize;
use crate::bindings::post_bind::exports::berth::plugin::post_bind;
use crate::bindings::post_filter::exports::berth::plugin::post_filter;
use crate::bindings::pre_enqueue::exports::berth::plugin::pre_enqueue;
use crate::bindings::queue_sort::exports::berth::plugin::queue_sort;
use crate::bindings::reserve::exports::berth::plugin::reserve;
use crate::bindings::score::exports::berth::plugin::{pre_score, score};
use crate::bindings::unreserve::exports::berth::plugin::unreserve;
use crate::bindings::victims::exports::berth::plugin::victims;
use crate::{
    BatchFilter, BatchScore, Candidate, Eviction, Nodes, Normalize, Plugin, Pod, PostBind,
    PostFilter, PreEnqueue, PreFilter, QueueSort, Rejection, Reserve, Reserved, Unreserve, Verdict,
    Victims, host, plugin,
};

/// Makes a type the module's plugin, at the extension points whose traits are named:
///
/// ```ignore
/// berth_sdk::export!(Cheapest: Filter, Score, Normalize);
/// ```
#[macro_export]
macro_rules! export {
    ($plugin:ty: $($point:ident),+ $(,)?) => {
        const _: () = {
            type BerthPlugin = $crate::__private::Exported<$plugin>;
            $crate::export!(@world configure, export_configure);
            $($crate::export!(@$point);)+
            // Outside wasm nothing is exported, and this still checks the list.
            const fn implements<T: $($crate::$point +)+>() {}
            implements::<$plugin>();
            let _: Option<BerthPlugin> = None;
            // With a type of its own in it, this may be implemented for another crate's plugin too.
            #[cfg(not(target_arch = "wasm32"))]
            pub struct BerthExport;
            #[cfg(not(target_arch = "wasm32"))]
            impl $crate::__private::Exports<BerthExport> for $plugin {
                $($crate::export!(@for_tests $point);)+
            }
        };
    };
    (@Filter) => { $crate::export!(@BatchFilter); };
    (@Score) => { $crate::export!(@BatchScore); };
    (@BatchFilter) => { $crate::export!(@world filter, export_filter); };
    (@BatchScore) => { $crate::export!(@world score, export_score); };
    (@Normalize) => { $crate::export!(@world normalize, export_normalize); };
    (@Reserve) => { $crate::export!(@world reserve, export_reserve); };
    (@Unreserve) => { $crate::export!(@world unreserve, export_unreserve); };
    (@QueueSort) => { $crate::export!(@world queue_sort, export_queue_sort); };
    (@PreEnqueue) => { $crate::export!(@world pre_enqueue, export_pre_enqueue); };
    (@Victims) => { $crate::export!(@world victims, export_victims); };
    (@PostFilter) => { $crate::export!(@world post_filter, export_post_filter); };
    (@PostBind) => { $crate::export!(@world post_bind, export_post_bind); };

    (@for_tests BatchFilter) => {
        fn restore_cycle_state(&self) -> $crate::Result<()> {
            $crate::__private::run_pre_filter(self)
        }
    };
    (@for_tests Normalize) => {
        fn normalize_if_exported(&self, scores: &mut [f64]) {
            $crate::Normalize::normalize(self, scores);
        }
    };
    (@for_tests $other:ident) => {};
    (@world $world:ident, $export:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::__private::$world::$export!(BerthPlugin with_types_in $crate::__private::$world);
    };
}

type Prepared = RefCell<Option<Box<dyn Any>>>;

thread_local! {
    static PLUGIN: Cell<Option<&'static dyn Any>> = const { Cell::new(None) };
    static FOR_FILTER: Prepared = const { RefCell::new(None) };
    static FOR_SCORE: Prepared = const { RefCell::new(None) };
}

pub struct Exported<T>(PhantomData<T>);

fn with_plugin<T: Plugin, R>(call: impl FnOnce(&T, &Pod) -> crate::Result<R>) -> Result<R, String> {
    let plugin = PLUGIN
        .get()
        .and_then(<dyn Any>::downcast_ref)
        .ok_or("it was not configured")?;
    call(plugin, &Pod::new()).map_err(|error| error.to_string())
}

fn with_state<S: 'static, R>(
    prepared: &'static LocalKey<Prepared>,
    call: impl FnOnce(&S) -> crate::Result<R>,
) -> crate::Result<R> {
    prepared.with_borrow(|state| {
        call(
            state
                .as_deref()
                .and_then(<dyn Any>::downcast_ref)
                .ok_or("it was not prepared")?,
        )
    })
}

impl<T: Plugin> configure::Guest for Exported<T> {
    fn configure(config: String) -> Result<Vec<String>, String> {
        // Berth gives this line as the cause of the trap that follows.
        std::panic::set_hook(Box::new(|panic| host::error(&panic.to_string())));
        let plugin: &T = Box::leak(Box::new(
            plugin::configure(&config).map_err(|error| error.to_string())?,
        ));
        PLUGIN.set(Some(plugin));
        Ok(plugin::declarations(plugin))
    }
}

impl<T: BatchFilter> pre_filter::Guest for Exported<T> {
    fn pre_filter() -> Result<pre_filter::Outcome, String> {
        let (outcome, state) = match with_plugin(T::pre_filter)? {
            PreFilter::Proceed(state) => (pre_filter::Outcome::Proceed, state),
            PreFilter::Only(names, state) => (pre_filter::Outcome::Only(names), state),
            PreFilter::Skip => return Ok(pre_filter::Outcome::Skip),
            PreFilter::Reject(rejection) => {
                return Ok(pre_filter::Outcome::Reject(rejection.into()));
            }
        };
        FOR_FILTER.set(Some(Box::new(state)));
        Ok(outcome)
    }
}

impl<T: BatchFilter> filter::Guest for Exported<T> {
    fn filter(ids: Vec<u32>) -> Result<filter::Verdicts, String> {
        let nodes = Nodes::batch(ids);
        let verdicts = with_plugin(|plugin: &T, pod| {
            with_state(&FOR_FILTER, |state| plugin.filter_batch(state, pod, &nodes))
        })?;
        let rejections = verdicts.rejections.into_iter().map(Into::into).collect();
        Ok(filter::Verdicts {
            codes: verdicts.codes,
            rejections,
        })
    }
}

impl<T: BatchScore> pre_score::Guest for Exported<T> {
    fn pre_score() -> Result<bool, String> {
        let Some(state) = with_plugin(T::pre_score)? else {
            return Ok(false);
        };
        FOR_SCORE.set(Some(Box::new(state)));
        Ok(true)
    }
}

impl<T: BatchScore> score::Guest for Exported<T> {
    fn score(ids: Vec<u32>) -> Result<Vec<f64>, String> {
        let nodes = Nodes::batch(ids);
        with_plugin(|plugin: &T, pod| {
            with_state(&FOR_SCORE, |state| plugin.score_batch(state, pod, &nodes))
        })
    }
}

impl<T: Normalize> normalize::Guest for Exported<T> {
    fn normalize(mut scores: Vec<f64>) -> Result<Vec<f64>, String> {
        with_plugin(|plugin: &T, _| {
            plugin.normalize(&mut scores);
            Ok(scores)
        })
    }
}

impl<T: Reserve> reserve::Guest for Exported<T> {
    fn reserve(id: u32) -> Result<reserve::Outcome, String> {
        let nodes = Nodes::batch(vec![id]);
        Ok(
            match with_plugin(|plugin: &T, pod| plugin.reserve(pod, nodes.node(0)))? {
                Reserved::Accept(reservation) => reserve::Outcome::Accept(reservation.0),
                Reserved::Reject(rejection) => reserve::Outcome::Reject(rejection.into()),
            },
        )
    }
}

impl<T: Unreserve> unreserve::Guest for Exported<T> {
    fn unreserve(node: String) -> Result<(), String> {
        with_plugin(|plugin: &T, pod| {
            plugin.unreserve(pod, &node);
            Ok(())
        })
    }
}

impl<T: QueueSort> queue_sort::Guest for Exported<T> {
    fn queue_sort() -> Result<Vec<f64>, String> {
        with_plugin(T::queue_sort)
    }
}

impl<T: PreEnqueue> pre_enqueue::Guest for Exported<T> {
    fn pre_enqueue() -> Result<Option<pre_enqueue::Rejection>, String> {
        Ok(match with_plugin(T::pre_enqueue)? {
            Verdict::Pass => None,
            Verdict::Reject(rejection) => Some(rejection.into()),
        })
    }
}

impl<T: Victims> victims::Guest for Exported<T> {
    fn victims(node: u32, pods: Vec<u32>) -> Result<Vec<victims::Candidate>, String> {
        let nodes = Nodes::batch(vec![node]);
        let pods: Vec<_> = pods.into_iter().map(Pod::other).collect();
        let answers = with_plugin(|plugin: &T, pod| plugin.victims(pod, nodes.node(0), &pods))?;
        let lower = |Candidate {
                         eviction,
                         cost,
                         retry_at,
                     }| victims::Candidate {
            eviction: match eviction {
                Eviction::ByPriority => victims::Eviction::ByPriority,
                Eviction::Allowed => victims::Eviction::Allowed,
                Eviction::Forbidden => victims::Eviction::Forbidden,
            },
            cost,
            retry_at,
        };
        Ok(answers.into_iter().map(lower).collect())
    }
}

impl<T: PostFilter> post_filter::Guest for Exported<T> {
    fn post_filter(ids: Vec<u32>) -> Result<String, String> {
        let nodes = Nodes::batch(ids);
        with_plugin(|plugin: &T, pod| plugin.post_filter(pod, &nodes))
            .map(Option::unwrap_or_default)
    }
}

impl<T: PostBind> post_bind::Guest for Exported<T> {
    fn post_bind(node: String) -> Result<(), String> {
        with_plugin(|plugin: &T, pod| plugin.post_bind(pod, &node))
    }
}

/// Each world has its own copy of the record.
macro_rules! convert_rejection {
    ($($record:ty),+) => {$(
        impl From<Rejection> for $record {
            fn from(rejection: Rejection) -> Self {
                Self {
                    reasons: rejection.reasons().map(String::from).collect(),
                    preemption_may_help: rejection.preemption_may_help(),
                    retry_at: rejection.retry_at,
                }
            }
        }
    )+};
}

convert_rejection!(
    filter::Rejection,
    pre_enqueue::Rejection,
    reserve::Rejection
);
