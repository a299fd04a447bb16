//! How long each case is measured.

use clap::value_parser;
use fabricbench_model::Sampling;

use super::parse;

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// Untimed operations before the first sample
    #[arg(long, short = 'w', value_name = "N")]
    warmup: Option<u32>,
    /// Operations in one sample
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    /// Take this many samples, in place of stopping once the median is known
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    samples: Option<u32>,
    /// How closely the median must be known [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse::fraction)]
    precision: Option<f64>,
    /// The time for one case, after which its result is marked noisy
    #[arg(long, value_name = "TIME", value_parser = parse::milliseconds)]
    budget: Option<u64>,
    /// Sustain verified traffic for this long in each case, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse::seconds)]
    duration: Option<u64>,
    /// Leave the data unchecked, and mark the results so
    #[arg(long, overrides_with = "verify")]
    no_verify: bool,
    /// Check the data even if the spec file says not to
    #[arg(long)]
    verify: bool,
}

impl SamplingArgs {
    pub fn sampling(&self) -> Sampling {
        Sampling {
            warmup: self.warmup,
            iterations: self.iterations,
            samples: self.samples,
            precision: self.precision,
            budget_ms: self.budget,
            duration_s: self.duration,
            verify: (self.verify || self.no_verify).then_some(self.verify),
        }
    }
}
