//! The loop behind [`crate::Filter`] and [`crate::Score`].
//!
//! A lazy fetch inside a loop keeps the compiler from holding anything in registers, even if it never
//! runs. So the CPU and memory amounts that a plugin may read are fetched before the loop.

use crate::{Node, Nodes, Plugin, Pod};

/// For `cpu`, then `memory`.
pub(crate) type Prefetched<T> = Option<[T; 2]>;

/// The prefetched amount, if it is one of those. For a literal name, this is compiled away.
#[inline(always)]
pub(crate) fn pick<T: Copy>(prefetched: Prefetched<T>, resource: &str) -> Option<T> {
    match (prefetched, resource) {
        (Some([cpu, _]), "cpu") => Some(cpu),
        (Some([_, memory]), "memory") => Some(memory),
        _ => None,
    }
}

#[inline]
pub(crate) fn each_node<P: Plugin, T>(
    plugin: &P,
    nodes: &Nodes,
    mut each: impl FnMut(&Pod, Node) -> T,
) -> Vec<T> {
    let reads_all = P::READS.is_empty() && plugin.reads().is_empty();
    let count = nodes.len();
    let allocatable = (reads_all || const { declares(P::READS, "node:allocatable") }).then(|| {
        [
            &nodes.allocatable("cpu")[..count],
            &nodes.allocatable("memory")[..count],
        ]
    });
    let requested =
        (reads_all
            || const {
                declares(P::READS, "node:requested") || declares(P::READS, "node:requested@freed")
            })
        .then(|| {
            [
                &nodes.requested("cpu")[..count],
                &nodes.requested("memory")[..count],
            ]
        });
    let mut pod = Pod::new();
    pod.requests = (reads_all || const { declares(P::READS, "pod:requests") })
        .then(|| [pod.request("cpu"), pod.request("memory")]);
    (0..count)
        .map(|position| {
            each(
                &pod,
                Node {
                    nodes,
                    position,
                    allocatable,
                    requested,
                },
            )
        })
        .collect()
}

const fn declares(reads: &[&str], wanted: &str) -> bool {
    match reads {
        [] => false,
        [first, rest @ ..] => first.eq_ignore_ascii_case(wanted) || declares(rest, wanted),
    }
}
