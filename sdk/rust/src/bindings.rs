//! Bindings generated from the WIT. Each extension point is a world of its own, so that a module
//! exports only what it implements.
#![allow(unsafe_code, reason = "the canonical ABI passes raw pointers")]

pub mod imports {
    wit_bindgen::generate!({ path: "../wit", world: "imports" });
}

macro_rules! world {
    ($module:ident, $macro_name:literal, $source:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../wit",
                inline: $source,
                pub_export_macro: true,
                export_macro_name: $macro_name,
                generate_all,
            });
        }
    };
}

world!(
    configure,
    "export_configure",
    "package berth:sdk; world configure { export berth:plugin/configure@0.1.0; }"
);
world!(
    filter,
    "export_filter",
    "package berth:sdk; world filter { export berth:plugin/pre-filter@0.1.0; export berth:plugin/filter@0.1.0; }"
);
world!(
    score,
    "export_score",
    "package berth:sdk; world score { export berth:plugin/pre-score@0.1.0; export berth:plugin/score@0.1.0; }"
);
world!(
    normalize,
    "export_normalize",
    "package berth:sdk; world normalize { export berth:plugin/normalize@0.1.0; }"
);
world!(
    reserve,
    "export_reserve",
    "package berth:sdk; world reserve { export berth:plugin/reserve@0.1.0; }"
);
world!(
    unreserve,
    "export_unreserve",
    "package berth:sdk; world unreserve { export berth:plugin/unreserve@0.1.0; }"
);
world!(
    queue_sort,
    "export_queue_sort",
    "package berth:sdk; world queue-sort { export berth:plugin/queue-sort@0.1.0; }"
);
world!(
    pre_enqueue,
    "export_pre_enqueue",
    "package berth:sdk; world pre-enqueue { export berth:plugin/pre-enqueue@0.1.0; }"
);
world!(
    victims,
    "export_victims",
    "package berth:sdk; world victims { export berth:plugin/victims@0.1.0; }"
);
world!(
    post_filter,
    "export_post_filter",
    "package berth:sdk; world post-filter { export berth:plugin/post-filter@0.1.0; }"
);
world!(
    post_bind,
    "export_post_bind",
    "package berth:sdk; world post-bind { export berth:plugin/post-bind@0.1.0; }"
);
