//! How an error ends a command.

use fabricbench_agent::AgentError;
use fabricbench_analysis::BadRequest;
use fabricbench_controller::StartError;
use fabricbench_formats::{ExportError, ImportError};
use fabricbench_model::{ParseError, Verdict};
use fabricbench_plan::PlanError;

/// Bad usage or bad input. The message gives the cause and the remedy.
pub fn bad_input(message: impl Into<String>) -> anyhow::Error {
    ParseError(message.into()).into()
}

/// Whatever is not known to be the user's doing is a failure of the infrastructure.
pub fn verdict(error: &anyhow::Error) -> Verdict {
    error.chain().find_map(known_verdict).unwrap_or(Verdict::Broken)
}

fn known_verdict(error: &(dyn std::error::Error + 'static)) -> Option<Verdict> {
    let refused = error.is::<ParseError>()
        || error.is::<PlanError>()
        || error.is::<ImportError>()
        || error.is::<BadRequest>()
        || matches!(error.downcast_ref(), Some(ExportError::NothingFits { .. }));
    (refused.then_some(Verdict::BadInput))
        .or(error.downcast_ref().map(fabricbench_api::Error::verdict))
        .or(error.downcast_ref().map(AgentError::verdict))
        .or(error.downcast_ref().map(StartError::verdict))
}

/// The error and its causes, less those that it already quotes.
pub fn message(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}
