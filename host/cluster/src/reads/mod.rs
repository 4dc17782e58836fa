//! What a plugin declares that it reads, and the check of each read against that.

mod declarations;
mod reader;

pub use declarations::{DeclarationError, Declarations};
pub use reader::{ReadLog, Reader, Refusal};
