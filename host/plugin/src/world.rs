//! Records in a core module which WIT world it implements, as `wit-component` needs to know.

use wit_component::StringEncoding;
use wit_parser::Resolve;

/// Adds a custom section that describes `world`, which the `wit` text must define.
pub(crate) fn embed_world(module: &mut Vec<u8>, wit: &str, world: &str) -> anyhow::Result<()> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", wit)?;
    let world = resolve.select_world(&[package], Some(world))?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}
