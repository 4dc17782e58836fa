//! What a plugin says that it reads, and the one door through which it reads.

mod declarations;
mod reader;

pub use declarations::Declarations;
pub use reader::{ReadLog, Reader, Refusal};
