//! What a plugin may read, and the check of each read against that.
//!
//! A plugin lists the parts of the pod and the cluster that it reads: its [`Declarations`]. Each of
//! its calls then sees the cache through a [`Reader`], which refuses anything else.

mod declarations;
mod log;
mod reader;

pub use declarations::{DeclarationError, Declarations};
pub use log::ReadLog;
pub use reader::{Reader, Refusal};
