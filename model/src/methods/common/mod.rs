//! What a method implements, and what it is built from.

mod groups;
mod kit;
mod method;
pub mod pretrained;
mod server;

pub use self::groups::{ContextSettings, PointerSettings, RegionSettings};
pub use self::kit::{Encoders, Kit};
pub use self::method::{Method, Previewer};
pub use self::server::{Part, Server};
pub(super) use super::registry::{Design, Entry, Rank, StepForm, Values};
