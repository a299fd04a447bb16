//! What diagnosis concludes about one part.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::word_enum;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The GPU's index on `host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<u32>,
    pub summary: String,
    pub evidence: Vec<String>,
}

word_enum! {
    pub enum FindingKind {
        Host = "host",
        Gpu = "gpu",
        Link = "link",
        Nic = "nic",
        Group = "group",
        /// The evidence cannot tell two parts apart.
        Undetermined = "undetermined",
    }
}
