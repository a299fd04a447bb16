//! Reads one step's traffic: a list in TOML, or a trace from PyTorch's profiler.

mod calls;
mod events;
mod step;

use std::io::Read;

use fabricbench_model::Workload;

use crate::input::Content;
use crate::{ImportError, Problem, limits};

/// Steps whose sizes are derived in their comments, each with its name.
pub const EXAMPLES: [(&str, &str); 2] = [
    ("dense", include_str!("../../../../examples/dense.toml")),
    ("moe", include_str!("../../../../examples/moe.toml")),
];

const HOW_TO_RECORD: &str = "Record a training step of a distributed job with PyTorch 2.3 or \
    later, inside torch.profiler.profile(activities=[CPU, CUDA], record_shapes=True), and save one \
    rank's trace with export_chrome_trace";

/// Either form may be compressed with gzip. A trace is streamed, and only its collectives are
/// kept. `step` chooses among its steps, in place of a typical one. `name` is for messages.
pub fn read(name: &str, input: impl Read, step: Option<u64>) -> Result<Workload, ImportError> {
    let read = || {
        let content = Content::open_within(input, limits::TRACE)?;
        match content.head().trim_ascii_start().first() {
            Some(b'{') => step::workload(events::read(content)?, step),
            _ if step.is_some() => {
                Err(Problem::Invalid("it is no trace, so it has no steps".into()))
            }
            _ => from_toml(content),
        }
    };
    read().map_err(|problem| problem.of(name))
}

fn from_toml(mut content: Content<'_>) -> Result<Workload, Problem> {
    let mut bytes = Vec::new();
    content.by_ref().take(limits::EVENT.0 + 1).read_to_end(&mut bytes)?;
    limits::check_size(bytes.len() as u64, limits::EVENT, "a list of operations")?;
    if content.was_cut_short() {
        return Err(Problem::Invalid("the compressed stream breaks off".into()));
    }
    toml::from_slice(&bytes).map_err(|error| {
        let error = fabricbench_model::text::clipped(error.to_string().trim_end(), 600);
        Problem::Invalid(format!(
            "it is no trace from PyTorch, and as a list of operations it has an error: {error}"
        ))
    })
}
