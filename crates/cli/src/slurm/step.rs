//! The job step that holds one agent on each node.
//!
//! srun copies its standard input to every task. The agents read their token there, which keeps it
//! off command lines and out of environments, and they end when it closes, even if this process is
//! killed.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{Job, SlurmArgs};

/// A job's settings for each of its own tasks would leave an agent one GPU or one CPU of many.
const PER_TASK: [&str; 8] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
];

/// One node's agent may be lost without srun ending the others.
const OPTIONS: [&str; 9] = [
    "--job-name=fabricbench",
    "--ntasks-per-node=1",
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=all",
    "--kill-on-bad-exit=0",
    "--wait=0",
];

const TIME_TO_END: Duration = Duration::from_secs(15);

pub struct Step(Child);

impl Step {
    pub async fn start(
        args: &SlurmArgs,
        job: &Job,
        agent: &[String],
        token: &str,
    ) -> anyhow::Result<Self> {
        let mut srun = Command::new("srun");
        srun.args(["--nodes", "--ntasks"].map(|name| format!("{name}={}", job.nodes.len())));
        let variable = |name| std::env::var(name).unwrap_or_default();
        let gpus =
            gpus_per_node(&variable("SLURM_GPUS_PER_TASK"), &variable("SLURM_TASKS_PER_NODE"));
        srun.args(OPTIONS)
            .args(gpus.map(|gpus| format!("--gpus-per-node={gpus}")))
            .args(&args.srun);
        if let Some(wrapper) = &args.wrapper {
            srun.args(["sh", "-c", &format!("exec {wrapper} \"$@\""), "sh"]);
        }
        srun.arg(args.agent_binary.clone().map_or_else(std::env::current_exe, Ok)?);
        srun.args(["agent", "--transient", "--attached", "--log=warn"]).args(agent);
        for name in PER_TASK.into_iter().chain(["FABRICBENCH_TOKEN", "FABRICBENCH_ADMIN_TOKEN"]) {
            srun.env_remove(name);
        }
        // In a group of its own, so that Ctrl-C cancels the run and not the agents.
        srun.process_group(0).stdin(Stdio::piped()).stdout(std::io::stderr());
        let mut child = srun.spawn().context("srun could not be started: put it on PATH")?;
        if let Some(input) = &mut child.stdin {
            // If srun has already ended, its status says more than this error.
            let _ = input.write_all(format!("{token}\n").as_bytes()).await;
        }
        Ok(Self(child))
    }

    pub fn ended(&mut self) -> std::io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    /// Waiting closes srun's input first. Slurm kills the tasks of an srun that was killed.
    pub async fn end(mut self) {
        if tokio::time::timeout(TIME_TO_END, self.0.wait()).await.is_err() {
            let _ = self.0.kill().await;
        }
    }
}

/// Unless a step asks otherwise, Slurm gives its task what the job asked for each of its own. This
/// is what all the tasks of a node have together, on the node with the fewest.
fn gpus_per_node(per_task: &str, tasks_per_node: &str) -> Option<u32> {
    let each: u32 = per_task.rsplit(':').next()?.parse().ok()?;
    let tasks = tasks_per_node.split(',').filter_map(|nodes| nodes.split('(').next()?.parse().ok());
    each.checked_mul(tasks.min()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_gets_the_gpus_of_all_its_nodes_tasks() {
        assert_eq!(gpus_per_node("1", "8(x4)"), Some(8));
        assert_eq!(gpus_per_node("h100:2", "4(x2),3"), Some(6));
        assert_eq!(gpus_per_node("", "8"), None);
    }
}
