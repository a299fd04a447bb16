//! Which cases count as the same.

use fabricbench_analysis::Matching;

#[derive(clap::Args)]
pub struct MatchingArgs {
    /// Match cases that differ in this parameter or setting, or in `environment`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    across: Vec<String>,
}

impl MatchingArgs {
    pub fn matching(&self) -> Matching {
        Matching { across: self.across.clone(), catalog: fabricbench_bench::catalog() }
    }
}
