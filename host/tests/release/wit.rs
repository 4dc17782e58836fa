//! Today's WIT is a release's, plus new imported functions and new interfaces.

use std::path::Path;

use wit_parser::{Function, Resolve, Type, TypeDefKind, WorldItem};

use crate::release::{Facts, Release};
use crate::support::checkout;

#[test]
fn no_released_type_or_function_has_changed() {
    let today = facts(checkout("sdk/wit/plugin.wit").as_ref());
    for release in Release::all() {
        release.assert_kept(&facts(&release.path("plugin.wit")), &today);
    }
}

/// Each type and function, and what each world has. Comments and layout do not count.
fn facts(path: &Path) -> Facts {
    let mut resolve = Resolve::default();
    resolve.push_file(path).unwrap();
    let mut facts = Facts::new();
    for (id, interface) in &resolve.interfaces {
        let prefix = resolve.id_of(id).unwrap();
        for (name, id) in &interface.types {
            facts.insert(format!(
                "{prefix} {name} = {}",
                spell(&resolve, Type::Id(*id))
            ));
        }
        for (name, function) in &interface.functions {
            facts.insert(format!("{prefix} {name}{}", signature(&resolve, function)));
        }
    }
    for (_, world) in &resolve.worlds {
        for key in world.imports.keys() {
            let name = resolve.name_world_key(key);
            facts.insert(format!("{} imports {name}", world.name));
        }
        for (key, item) in &world.exports {
            let name = resolve.name_world_key(key);
            let WorldItem::Interface { id, .. } = item else {
                panic!("{name} is exported, and is not an interface");
            };
            // As one fact, because a plugin that is built already cannot gain a function.
            let functions: Vec<_> = resolve.interfaces[*id].functions.keys().collect();
            facts.insert(format!("{} exports {name} {functions:?}", world.name));
        }
    }
    facts
}

fn signature(resolve: &Resolve, function: &Function) -> String {
    let parameters = function.params.iter().map(|it| (&*it.name, Some(it.ty)));
    let result = [("result", function.result)];
    members(resolve, parameters.chain(result))
}

/// A type with every name expanded.
fn spell(resolve: &Resolve, ty: Type) -> String {
    let Type::Id(id) = ty else {
        return format!("{ty:?}");
    };
    let kind = &resolve.types[id].kind;
    let parts: Vec<(&str, Option<Type>)> = match kind {
        TypeDefKind::Type(alias) => return spell(resolve, *alias),
        TypeDefKind::List(item) | TypeDefKind::Option(item) => vec![("of", Some(*item))],
        TypeDefKind::Result(it) => vec![("ok", it.ok), ("error", it.err)],
        TypeDefKind::Tuple(it) => it.types.iter().map(|ty| ("item", Some(*ty))).collect(),
        TypeDefKind::Record(it) => it
            .fields
            .iter()
            .map(|it| (&*it.name, Some(it.ty)))
            .collect(),
        TypeDefKind::Variant(it) => it.cases.iter().map(|it| (&*it.name, it.ty)).collect(),
        TypeDefKind::Enum(it) => it.cases.iter().map(|it| (&*it.name, None)).collect(),
        TypeDefKind::Flags(it) => it.flags.iter().map(|it| (&*it.name, None)).collect(),
        other => panic!("this test cannot compare a {} yet", other.as_str()),
    };
    format!("{}{}", kind.as_str(), members(resolve, parts))
}

fn members<'a>(
    resolve: &Resolve,
    members: impl IntoIterator<Item = (&'a str, Option<Type>)>,
) -> String {
    let member = |(name, ty): (&str, Option<Type>)| match ty {
        Some(ty) => format!("{name}: {}", spell(resolve, ty)),
        None => name.to_owned(),
    };
    let members: Vec<_> = members.into_iter().map(member).collect();
    format!("({})", members.join(", "))
}
