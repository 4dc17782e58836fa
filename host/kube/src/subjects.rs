//! The kinds that are watched, and how the objects of each become the engine's events.

use berth_cluster::{DecodeError, Kind, Node, Object, Pod};
use berth_pipeline::{Change, Event};

use crate::api::Api;
use crate::error::Error;
use crate::resources::Resource;

/// A finished pod holds nothing, and this way its end arrives as a deletion.
pub const UNFINISHED: &str =
    "&fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed";

/// A kind to follow, and how its objects become events.
pub trait Subject: Send + Sync + 'static {
    type Item: Send;
    const QUERY: &str = "";
    /// Whether its watch also tells the engine the server's version.
    const TELLS_VERSION: bool = false;

    fn name(&self) -> &str;
    fn resource(&self, api: &Api) -> impl Future<Output = Result<Resource, Error>> + Send;
    fn parse(json: &str) -> Result<Self::Item, DecodeError>;
    fn event(&self, change: Change<Self::Item>) -> Event;

    fn salvage(_json: &str) -> Option<Self::Item> {
        None
    }

    /// Takes the objects that have been listed so far, if the engine wants them page by page.
    fn page(&self, _listed: &mut Vec<Self::Item>, _is_first: bool) -> Option<Event> {
        None
    }

    /// The event that ends a list, given what `page` has left.
    fn listed(&self, listed: Vec<Self::Item>) -> Event {
        self.event(Change::Listed(listed))
    }

    /// None for nodes and pods. Any other kind may be absent or forbidden, and scheduling goes on.
    fn optional_kind(&self) -> Option<&Kind> {
        None
    }
}

pub struct Nodes;
pub struct Pods;

impl Subject for Nodes {
    type Item = Node;

    fn name(&self) -> &str {
        "v1/Node"
    }

    async fn resource(&self, _: &Api) -> Result<Resource, Error> {
        Ok(Resource::core("nodes"))
    }

    fn parse(json: &str) -> Result<Node, DecodeError> {
        Node::parse(json)
    }

    fn salvage(json: &str) -> Option<Node> {
        Node::salvage(json)
    }

    fn event(&self, change: Change<Node>) -> Event {
        Event::Node(change)
    }
}

impl Subject for Pods {
    type Item = Pod;
    const QUERY: &str = UNFINISHED;
    // An upgrade ends every watch. So the engine hears of it before any pod that needs the new rules.
    const TELLS_VERSION: bool = true;

    fn name(&self) -> &str {
        "v1/Pod"
    }

    async fn resource(&self, _: &Api) -> Result<Resource, Error> {
        Ok(Resource::core("pods"))
    }

    fn parse(json: &str) -> Result<Pod, DecodeError> {
        Pod::parse(json)
    }

    fn salvage(json: &str) -> Option<Pod> {
        Pod::salvage(json)
    }

    fn event(&self, change: Change<Pod>) -> Event {
        Event::Pod(change)
    }

    fn page(&self, listed: &mut Vec<Pod>, is_first: bool) -> Option<Event> {
        Some(Event::PodPage {
            pods: std::mem::take(listed),
            is_first,
        })
    }

    fn listed(&self, _: Vec<Pod>) -> Event {
        Event::PodsListed
    }
}

impl Subject for Kind {
    type Item = Object;

    fn name(&self) -> &str {
        self.as_str()
    }

    async fn resource(&self, api: &Api) -> Result<Resource, Error> {
        Resource::discover(api, self).await
    }

    fn parse(json: &str) -> Result<Object, DecodeError> {
        Object::parse(json)
    }

    fn event(&self, change: Change<Object>) -> Event {
        Event::Object(self.clone(), change)
    }

    fn optional_kind(&self) -> Option<&Kind> {
        Some(self)
    }
}
