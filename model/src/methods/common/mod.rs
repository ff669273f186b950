//! What a method implements, and what it is built from.

mod context;
mod groups;
mod method;
pub mod pretrained;
mod server;

pub use self::context::{BuildContext, Encoders};
pub use self::groups::{ContextSettings, PointerSettings, RegionSettings};
pub use self::method::{ContrastiveKeys, Method};
pub use self::server::Server;
pub(super) use super::registry::{Category, Entry, MethodConfig, StepForm, Values};
