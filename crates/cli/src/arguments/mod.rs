//! Options that several commands share.

mod controller;
mod habits;
mod host;
mod matching;
mod parameters;
pub mod parse;
mod sampling;
mod selection;
mod spec;

pub use controller::{ControllerArgs, StoreArgs};
pub use host::SetupArgs;
pub use matching::MatchingArgs;
pub use selection::{HostArgs, TagArgs};
pub use spec::SpecArgs;
