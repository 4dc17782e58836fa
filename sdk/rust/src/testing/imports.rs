//! The host's imports, answered in the same process.

use std::cell::RefCell;
use std::sync::Arc;

use berth_cluster::{Cluster, Declarations, OtherPod, Pod, ReadLog, Reader, Refusal};

use super::valid;
use crate::bindings::imports::berth::plugin::types::Scope;

pub(super) struct Scene {
    pub cluster: Cluster,
    pub pod: Arc<Pod>,
    pub batch: Vec<u32>,
    pub others: Vec<OtherPod>,
    pub declared: Declarations,
    /// None in a call that may not ask for any.
    pub writes: Option<Vec<String>>,
    pub now: i64,
    pub draws: u64,
}

thread_local! {
    pub(super) static SCENE: RefCell<Option<Scene>> = const { RefCell::new(None) };
}

fn with_scene<R>(call: impl FnOnce(&mut Scene) -> R) -> R {
    SCENE.with_borrow_mut(|scene| {
        call(valid(
            scene
                .as_mut()
                .ok_or("call the plugin through testing::Cluster"),
        ))
    })
}

fn read<R>(call: impl FnOnce(&mut Reader) -> Result<R, Refusal>) -> R {
    valid(with_scene(
        |Scene {
             cluster,
             pod,
             batch,
             others,
             declared,
             ..
         }| {
            call(&mut Reader {
                cluster,
                pod,
                batch,
                others,
                declared,
                log: &mut ReadLog::default(),
                max_columns: usize::MAX,
            })
        },
    ))
}

pub mod pod {
    pub fn field(path: &str) -> Option<String> {
        super::read(|reader| Ok(reader.pod_field(path)?.map(String::from)))
    }
}

pub mod nodes {
    use super::{Scope, read};

    pub fn count() -> u32 {
        read(|reader| reader.node_count())
    }

    pub fn integers(column: &str, scope: Scope) -> Vec<i64> {
        read(|reader| reader.integers(column, scope == Scope::Cluster)).to_vec()
    }

    pub fn values(column: &str, scope: Scope) -> Vec<u32> {
        read(|reader| reader.values(column, scope == Scope::Cluster)).to_vec()
    }

    pub fn text(column: &str, id: u32) -> String {
        read(|reader| reader.text(column, id)).to_string()
    }

    pub fn all_texts(column: &str) -> String {
        read(|reader| reader.all_texts(column)).to_string()
    }

    pub fn id_of(column: &str, text: &str) -> u32 {
        read(|reader| reader.id_of(column, text))
    }
}

pub mod pods {
    use super::{Scope, read};
    use crate::bindings::imports::berth::plugin::pods::AffinityTerm;

    pub fn count(selection: &str, scope: Scope) -> Vec<u32> {
        read(|reader| reader.count_pods(selection, scope == Scope::Cluster))
    }

    pub fn requested(selection: &str, resources: &[String]) -> Vec<i64> {
        read(|reader| reader.requested_by(selection, resources))
    }

    pub fn nominated() -> Vec<u32> {
        read(|reader| reader.nominated_pods())
    }

    pub fn field(pod: u32, path: &str) -> Option<String> {
        read(|reader| Ok(reader.other_pod_field(pod, path)?.map(String::from)))
    }

    pub fn terms_selecting_pod() -> Vec<AffinityTerm> {
        read(|reader| {
            let terms = reader
                .terms_selecting_pod()?
                .into_iter()
                .map(|(term, nodes)| {
                    let berth_cluster::TermKind {
                        anti,
                        required,
                        weight,
                    } = term.kind;
                    AffinityTerm {
                        anti,
                        required,
                        weight,
                        topology_key: term.topology_key().into(),
                        nodes,
                    }
                });
            Ok(terms.collect())
        })
    }
}

pub mod objects {
    use super::{read, valid, with_scene};

    pub fn write(verb: &str, kind: &str, namespace: &str, name: &str, body: &str) {
        let line = format!("{verb} {kind} {namespace}/{name} {body}");
        let asked = with_scene(|scene| {
            scene
                .writes
                .as_mut()
                .map(|writes| writes.push(line.trim_end().into()))
        });
        valid(asked.ok_or(
            "it asked for a write, which only reserve, unreserve, post-filter and post-bind may do",
        ));
    }

    pub fn get(kind: &str, namespace: &str, name: &str) -> Option<String> {
        read(|reader| Ok(reader.object(kind, namespace, name)?.map(String::from)))
    }

    pub fn find(kind: &str, matching: &[(String, String)], select: &str) -> String {
        read(|reader| reader.find_objects(kind, matching.to_vec(), select.into())).to_string()
    }
}

pub mod host {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::{read, with_scene};
    use crate::bindings::imports::berth::plugin::host::Level;

    pub fn log(level: Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }

    pub fn now() -> i64 {
        read(|reader| reader.use_time());
        with_scene(|scene| scene.now)
    }

    /// False outside of a call, where a test may use a rule such as `Taint::repels` by itself.
    pub fn feature(name: &str) -> bool {
        super::SCENE.with_borrow(|scene| {
            scene
                .as_ref()
                .is_some_and(|it| it.cluster.version().has_named(name))
        })
    }

    pub fn random() -> u64 {
        read(|reader| reader.use_random());
        with_scene(|scene| {
            scene.draws += 1;
            BuildHasherDefault::<DefaultHasher>::default().hash_one(scene.draws)
        })
    }
}
