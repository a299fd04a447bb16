//! The one shape of the API's errors, and how a request can fail.

use fabricbench_model::{Verdict, word_enum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The body of every response with a status of 400 or above.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ErrorDocument {
    pub error: Problem,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: ErrorCode,
    /// The cause and the remedy.
    pub message: String,
    /// The part of the request at fault, where one can be named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

word_enum! {
    pub enum ErrorCode {
        BadRequest = "bad-request",
        Unauthenticated = "unauthenticated",
        Forbidden = "forbidden",
        NotFound = "not-found",
        MethodNotAllowed = "method-not-allowed",
        Conflict = "conflict",
        TooLarge = "too-large",
        RateLimited = "rate-limited",
        Internal = "internal",
        Unavailable = "unavailable",
    }
}

impl ErrorCode {
    pub fn http_status(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::RateLimited | Self::Internal | Self::Unavailable => Verdict::Broken,
            _ => Verdict::BadInput,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The controller answered with an error.
    #[error(transparent)]
    Refused(Problem),
    #[error("cannot reach the controller at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// Something answered, and not as a controller does.
    #[error("{url} gave an answer that is not a controller's ({cause}): check the address")]
    Unexpected { url: String, cause: String },
    /// The address, the token or an id cannot be put in a request.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// How a command that meets this error ends.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Refused(problem) => problem.code.verdict(),
            Self::Unreachable { .. } | Self::Unexpected { .. } => Verdict::Broken,
            Self::Usage(_) => Verdict::BadInput,
        }
    }

    /// The controller's code, if it answered.
    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Refused(problem) = self { Some(problem.code) } else { None }
    }
}
